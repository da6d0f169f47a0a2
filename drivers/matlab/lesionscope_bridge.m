function lesionscope_bridge(action, argument)
%LESIONSCOPE_BRIDGE Serve LesionScope's scanner protocol, version 2, from inside VSX's event loop.
%   The phase is 'stopped', 'loading' (VSX has yet to take up a new sequence) or 'running'.

persistent bridge
switch action
    case 'open'
        bridge = listen(argument);
        mlock;  % VSX clears the workspace as it starts
    case 'close'
        bridge = [];
        munlock;
    case 'enter'
        bridge = enter(bridge);
    case 'gate'
        bridge = gate(bridge);
    case 'send'
        bridge = send_shot(bridge, argument);
end
end

function bridge = listen(options)
bridge.options = options;
bridge.in_octave = exist('OCTAVE_VERSION', 'builtin') > 0;
if bridge.in_octave
    pkg('load', 'instrument-control');
    bridge.server = tcpserver(options.address, options.port, 'Timeout', 0.001);
else
    bridge.server = tcpserver(options.address, options.port, 'Timeout', 1);
end
bridge.inbox = uint8([]);
bridge.phase = 'stopped';
bridge.greeted = false;
bridge.run = 0;
bridge.heard = tic;
bridge.probed = tic;
fprintf('LesionScope bridge listening on socket://%s:%d\n', options.address, bridge.server.ServerPort);
end

function bridge = enter(bridge)
% The sequence is at its first event, which is right only just after a START.
if strcmp(bridge.phase, 'loading')
    bridge.phase = 'running';
    bridge.count = 0;
    bridge.position = 0;
    bridge.last_tag = [];
    bridge.heard = tic;
    bridge = send_state(bridge, bridge.run);
else
    bridge = halt(bridge, 'VSX restarted the sequence; leave its controls alone during a run');
end
end

function bridge = gate(bridge)
% Runs before each shot, and returns only when a live host wants that shot.
if strcmp(bridge.phase, 'loading')
    bridge = halt(bridge, 'VSX did not take up the new sequence');
elseif toc(bridge.heard) > 0.7
    % Checked before reading: keep-alives that queued up during a stall prove nothing.
    bridge = halt(bridge, 'its host was silent for 0.7 s');
end
bridge = serve(bridge);
while strcmp(bridge.phase, 'stopped') && ~evalin('base', 'exist(''vsExit'', ''var'') && vsExit')
    pause(0.005);
    if toc(bridge.heard) > 1 && toc(bridge.probed) > 1
        % The server takes one client, and only a write reveals that a cut cable's far end has gone.
        bridge = send_state(bridge, 0);
        bridge.probed = tic;
    end
    bridge = serve(bridge);
end
if strcmp(bridge.phase, 'loading')
    load_sequence(bridge);
end
bridge.released = tic;
end

function bridge = serve(bridge)
% Everything that has arrived is obeyed before the next shot, so a STOP cancels a START just ahead of it.
[bridge, connected] = receive(bridge);
if ~connected
    bridge.phase = 'stopped';
    bridge.greeted = false;
    bridge.inbox = uint8([]);
end
while numel(bridge.inbox) >= 16
    header = bridge.inbox(1:16);
    bridge.inbox(1:16) = [];
    version = typecast(header(5:6), 'uint16');
    kind = double(typecast(header(7:8), 'uint16'));
    serial = double(typecast(header(9:12), 'uint32'));
    value = double(typecast(header(13:16), 'uint32'));
    if isequal(header(1:4), uint8('LSVB')) && version == 2
        bridge.heard = tic;
        bridge = obey(bridge, kind, serial, value);
    else
        bridge.inbox = uint8([]);
        bridge = refuse(bridge, serial, 'that was not a request of protocol version 2');
    end
end
end

function bridge = obey(bridge, kind, serial, value)
[HELLO, START, STOP, STATUS, KEEP_ALIVE] = deal(1, 2, 3, 4, 5);
DESCRIPTION = 129;
try
    switch kind
        case HELLO
            bridge.phase = 'stopped';
            [bridge.layout, description] = lesionscope_describe(bridge.options);
            bridge.greeted = true;
            bridge = send(bridge, DESCRIPTION, serial, uint8(jsonencode(description)));
        case START
            assert(bridge.greeted, 'START came before HELLO');
            delay_us = value(value > 0) / 1000;  % empty, if it is only to receive
            [bridge.Event, bridge.SeqControl, bridge.shots] = ...
                lesionscope_sequence(bridge.options.apertures, bridge.options.echo_every, delay_us);
            bridge.fires = value > 0;
            bridge.run = serial;
            bridge.phase = 'loading';
        case STOP
            bridge.phase = 'stopped';
            bridge = send_state(bridge, serial);
        case STATUS
            bridge = send_state(bridge, serial);
        case KEEP_ALIVE
        otherwise
            error('lesionscope:request', 'request %d is unknown', kind);
    end
catch problem
    bridge = refuse(bridge, serial, problem.message);
end
end

function load_sequence(bridge)
assignin('base', 'Event', bridge.Event);
assignin('base', 'SeqControl', bridge.SeqControl);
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

function bridge = send_shot(bridge, frame)
if ~strcmp(bridge.phase, 'running')
    return
end
waited_s = toc(bridge.released);
shot = bridge.shots(mod(bridge.position, numel(bridge.shots)) + 1);
bridge.position = bridge.position + 1;

tag = double(typecast(frame(1:2, bridge.options.tag_columns(shot.aperture + 1))', 'uint32'));
gap = mod(tag - bridge.last_tag, 2^32);  % empty for the first shot
bridge.last_tag = tag;
if any(gap == 0 | gap >= 2^31)
    bridge = halt(bridge, 'the time tag did not advance: the data is stale, or tag_columns is wrong');
elseif waited_s > 0.24 && all(gap * 25e-6 > 0.24)
    % The wait for a trigger timed out, and the hardware went ahead. A receiver can just try again.
    if bridge.fires
        bridge = halt(bridge, 'no flashlamp trigger came for 250 ms');
    end
else
    samples = cut(bridge.layout, frame, shot.receive);
    for k = shot.echoes
        samples = [samples, cut(bridge.layout, frame, k)]; %#ok<AGROW>
    end
    head = [typecast(uint32([bridge.count, tag]), 'uint8'), ...
        typecast(uint16([shot.aperture, ~isempty(shot.echoes)]), 'uint8')];
    bridge.count = bridge.count + 1;
    CAPTURE = 131;
    bridge = send(bridge, CAPTURE, bridge.run, [head, typecast(samples, 'uint8')]);
end
end

function samples = cut(layout, frame, receive)
% One Receive's samples as a row, element after element.
block = frame(layout(receive).rows, layout(receive).columns);
block(1:2, :) = 0;  % the time tag's place
samples = reshape(block, 1, []);
end

function bridge = halt(bridge, reason)
% End the run, if there is one, and tell its host why.
if ~strcmp(bridge.phase, 'stopped')
    bridge = refuse(bridge, bridge.run, reason);
end
end

function bridge = refuse(bridge, serial, reason)
bridge.phase = 'stopped';
fprintf('LesionScope bridge stopped: %s\n', reason);
FAULT = 132;
bridge = send(bridge, FAULT, serial, uint8(reason(1:min(end, 1000))));
end

function bridge = send_state(bridge, serial)
state = [0 0];
if strcmp(bridge.phase, 'running')
    state = [1, loaded_delay_ns()];
end
STATE = 130;
bridge = send(bridge, STATE, serial, typecast(uint32(state), 'uint8'));
end

function bridge = send(bridge, kind, serial, payload)
message = [uint8('LSVB'), typecast(uint16([2, kind]), 'uint8'), ...
    typecast(uint32([serial, numel(payload)]), 'uint8'), payload, uint8('DONE')];
try
    write(bridge.server, message, 'uint8');
catch
    bridge.phase = 'stopped';  % nobody is listening
end
end

function [bridge, connected] = receive(bridge)
try
    wanted = bridge.server.NumBytesAvailable;
    if bridge.in_octave
        wanted = max(wanted, 16);  % Octave notices a closed connection only by reading from it
    end
    if bridge.server.Connected && wanted > 0
        bridge.inbox = [bridge.inbox, uint8(read(bridge.server, wanted, 'uint8'))];
    end
    connected = bridge.server.Connected;
catch
    connected = false;
end
end
