function lesionscope_bridge(action, argument)
%LESIONSCOPE_BRIDGE Serve LesionScope's scanner protocol, version 1, from inside VSX's event loop.
%   The phase is 'stopped', 'loading' (VSX has yet to take up a new sequence) or 'running'.

persistent b
switch action
    case 'open'
        b = listen(argument);
        mlock;  % VSX clears the workspace as it starts
    case 'close'
        b = [];
        munlock;
    case 'enter'
        b = enter(b);
    case 'gate'
        b = gate(b);
    case 'send'
        b = send_shot(b, argument);
end
end

function b = listen(options)
b.options = options;
b.in_octave = exist('OCTAVE_VERSION', 'builtin') > 0;
if b.in_octave
    pkg('load', 'instrument-control');
    b.server = tcpserver(options.address, options.port, 'Timeout', 0.001);
else
    b.server = tcpserver(options.address, options.port, 'Timeout', 1);
end
b.inbox = uint8([]);
b.phase = 'stopped';
b.greeted = false;
b.run = 0;
b.heard = tic;
b.probed = tic;
fprintf('LesionScope bridge listening on socket://%s:%d\n', options.address, b.server.ServerPort);
end

function b = enter(b)
if strcmp(b.phase, 'loading')
    b.phase = 'running';
    b.count = 0;
    b.position = 0;
    b.last_tag = [];
    b.heard = tic;
    b = send_state(b, b.run);
else
    b = halt(b, 'VSX restarted the sequence; leave its controls alone during a run');
end
end

function b = gate(b)
if strcmp(b.phase, 'loading')
    b = halt(b, 'VSX did not take up the new sequence');
elseif toc(b.heard) > 0.7
    % Checked before reading: keep-alives that queued up during a stall prove nothing.
    b = halt(b, 'its host was silent for 0.7 s');
end
b = serve(b);
while strcmp(b.phase, 'stopped') && ~evalin('base', 'exist(''vsExit'', ''var'') && vsExit')
    pause(0.005);
    if toc(b.heard) > 1 && toc(b.probed) > 1
        % The server takes one client, and only a write reveals that a cut cable's far end has gone.
        b = send_state(b, 0);
        b.probed = tic;
    end
    b = serve(b);
end
if strcmp(b.phase, 'loading')
    load_sequence(b);
end
b.released = tic;
end

function b = serve(b)
% Everything that has arrived is obeyed before the next shot, so a STOP cancels a START just ahead of it.
[b, connected] = receive(b);
if ~connected
    b.phase = 'stopped';
    b.greeted = false;
    b.inbox = uint8([]);
end
while numel(b.inbox) >= 16
    header = b.inbox(1:16);
    b.inbox(1:16) = [];
    words = double(typecast(header(5:8), 'uint16'));
    longs = double(typecast(header(9:16), 'uint32'));
    if isequal(header(1:4), uint8('LSVB')) && words(1) == 1
        b.heard = tic;
        b = obey(b, words(2), longs(1), longs(2));
    else
        b.inbox = uint8([]);
        b = refuse(b, longs(1), 'that was not a request of protocol version 1');
    end
end
end

function b = obey(b, kind, serial, value)
[HELLO, START, STOP, STATUS, KEEP_ALIVE] = deal(1, 2, 3, 4, 5);
try
    switch kind
        case HELLO
            b.phase = 'stopped';
            [b.layout, description] = lesionscope_describe(b.options);
            b.greeted = true;
            b = send(b, 129, serial, uint8(jsonencode(description)));
        case START
            assert(b.greeted, 'START came before HELLO');
            delay_us = value(value > 0) / 1000;
            [b.Event, b.SeqControl, b.shots] = lesionscope_sequence(b.options.echo_every, delay_us);
            b.fires = value > 0;
            b.run = serial;
            b.phase = 'loading';
        case STOP
            b.phase = 'stopped';
            b = send_state(b, serial);
        case STATUS
            b = send_state(b, serial);
        case KEEP_ALIVE
        otherwise
            error('lesionscope:request', 'request %d is unknown', kind);
    end
catch problem
    b = refuse(b, serial, problem.message);
end
end

function load_sequence(b)
assignin('base', 'Event', b.Event);
assignin('base', 'SeqControl', b.SeqControl);
assignin('base', 'Control', struct('Command', {'update&Run', 'set&Run'}, ...
    'Parameters', {{'SeqControl', 'Event'}, {'Parameters', 1, 'startEvent', 1}}));
end

function delay_ns = loaded_delay_ns()
% Read from VSX's own copy of the sequence.
controls = evalin('base', 'SeqControl');
used = controls(nonzeros(evalin('base', '[Event.seqControl]')));
delay_ns = 0;
if any(strcmp({used.command}, 'triggerOut'))
    delay_ns = 200 * used(find(strcmp({used.command}, 'noop'), 1)).argument;
end
end

function b = send_shot(b, frame)
if ~strcmp(b.phase, 'running')
    return
end
waited_s = toc(b.released);
shot = b.shots(mod(b.position, numel(b.shots)) + 1);
b.position = b.position + 1;

tag = double(typecast(frame(1:2, b.options.tag_columns(shot.half + 1))', 'uint32'));
gap = mod(tag - b.last_tag, 2^32);  % empty for the first shot
b.last_tag = tag;
if any(gap == 0 | gap >= 2^31)
    b = halt(b, 'the time tag did not advance: the data is stale, or tag_columns is wrong');
elseif waited_s > 0.24 && all(gap * 25e-6 > 0.24)
    % The wait for a trigger timed out, and the hardware went ahead. A receiver can just try again.
    if b.fires
        b = halt(b, 'no flashlamp trigger came for 250 ms');
    end
else
    samples = cut(b.layout, frame, shot.receive);
    for k = shot.echoes
        samples = [samples, cut(b.layout, frame, k)]; %#ok<AGROW>
    end
    head = [typecast(uint32([b.count, tag]), 'uint8'), ...
        typecast(uint16([shot.half, ~isempty(shot.echoes)]), 'uint8')];
    b.count = b.count + 1;
    b = send(b, 131, b.run, [head, typecast(samples, 'uint8')]);
end
end

function samples = cut(layout, frame, receive)
block = frame(layout(receive).rows, layout(receive).columns);
block(1:2, :) = 0;  % the time tag's place
samples = reshape(block, 1, []);
end

function b = halt(b, reason)
if ~strcmp(b.phase, 'stopped')
    b = refuse(b, b.run, reason);
end
end

function b = refuse(b, serial, reason)
b.phase = 'stopped';
fprintf('LesionScope bridge stopped: %s\n', reason);
b = send(b, 132, serial, uint8(reason(1:min(end, 1000))));
end

function b = send_state(b, serial)
state = [0 0];
if strcmp(b.phase, 'running')
    state = [1, loaded_delay_ns()];
end
b = send(b, 130, serial, typecast(uint32(state), 'uint8'));
end

function b = send(b, kind, serial, payload)
message = [uint8('LSVB'), typecast(uint16([1, kind]), 'uint8'), ...
    typecast(uint32([serial, numel(payload)]), 'uint8'), payload, uint8('DONE')];
try
    write(b.server, message, 'uint8');
catch
    b.phase = 'stopped';  % nobody is listening
end
end

function [b, connected] = receive(b)
try
    wanted = b.server.NumBytesAvailable;
    if b.in_octave
        wanted = max(wanted, 16);  % Octave notices a closed connection only by reading from it
    end
    if b.server.Connected && wanted > 0
        b.inbox = [b.inbox, uint8(read(b.server, wanted, 'uint8'))];
    end
    connected = b.server.Connected;
catch
    connected = false;
end
end
