function [Event, SeqControl, shots] = lesionscope_sequence(apertures, echo_every, delay_us)
%LESIONSCOPE_SEQUENCE The event list, for the structures of lesionscope_setup.
%   delay_us is the time from the flashlamp's trigger to the Q-switch's (235). Given [], something else
%   fires the Q-switch, and the scanner only receives. Both forms have the same length and numbering.
%   shots gives, for each shot of the loop, its aperture and the Receive of the shot and of its echoes.

if nargin < 3
    delay_us = 235;
end
fires = ~isempty(delay_us);
ticks = 1;
if fires
    if ~(isscalar(delay_us) && delay_us >= 100 && delay_us <= 500)
        error('lesionscope:delay', 'the Q-switch delay must be 100 to 500 us');
    end
    ticks = round(delay_us / 0.2);
end

[SYNC, TRIGGER_IN, DELAY, TRIGGER_OUT, SPACING, YIELD, JUMP] = deal(1, 2, 3, 4, 5, 6, 7);
SeqControl = [control('sync', []), control('triggerIn', 1), control('noop', ticks), ...
    control('triggerOut', []), control('timeToNextAcq', 200), control('returnToMatlab', []), ...
    control('jump', 2)];
% The shortest time-out, 250 ms. With none, MATLAB could not answer a stop while the lamp is off, and the
% scanner would stay armed to fire on its next flash.
SeqControl(TRIGGER_IN).condition = 'Trigger_1_Rising';

[SILENT, PLANE_WAVE] = deal(1, 2);  % in TX
[ENTER, GATE, FIRST_SEND] = deal(1, 2, 3);  % in Process

Event = event('enter', 0, 0, ENTER, 0);
shots = struct('aperture', {}, 'receive', {}, 'echoes', {});
for n = 1:lcm(apertures, max(echo_every, 1))
    aperture = mod(n - 1, apertures);
    has_echo = echo_every > 0 && mod(n, echo_every) == 0;
    if has_echo
        receive = apertures + aperture * (1 + apertures) + 1;
        echoes = receive + (1:apertures);
        send = FIRST_SEND + apertures + aperture;
    else
        receive = aperture + 1;
        echoes = [];
        send = FIRST_SEND + aperture;
    end
    shots(n) = struct('aperture', aperture, 'receive', receive, 'echoes', echoes);

    transfer = numel(SeqControl) + 1;
    SeqControl = [SeqControl, control('transferToHost', []), ...
        control('waitForTransferComplete', transfer), control('markTransferProcessed', transfer)]; %#ok<AGROW>
    acquire = event('shot', SILENT, receive, 0, [TRIGGER_OUT(fires), SPACING]);
    for echo = echoes
        acquire(end + 1) = event('echo', PLANE_WAVE, echo, 0, SPACING); %#ok<AGROW>
    end
    acquire(end).seqControl(end) = transfer;  % the last acquisition has no next one to be spaced from

    % The hardware waits at the sync until the gate has returned, so each pulse needs MATLAB's consent.
    % The sync comes before the trigger so that no software lies between flashlamp and Q-switch.
    Event = [Event, event('gate', 0, 0, GATE, YIELD), event('hold for the gate', 0, 0, 0, SYNC), ...
        event('wait for the trigger', 0, 0, 0, TRIGGER_IN), event('Q-switch delay', 0, 0, 0, DELAY * fires), ...
        acquire, event('wait for the data', 0, 0, 0, transfer + 1), ...
        event('send', 0, 0, send, 0), event('release', 0, 0, 0, transfer + 2)]; %#ok<AGROW>
end
Event = [Event, event('repeat', 0, 0, 0, JUMP)];
end

function c = control(command, argument)
c = struct('command', command, 'condition', [], 'argument', argument);
end

function e = event(info, tx, rcv, process, controls)
e = struct('info', info, 'tx', tx, 'rcv', rcv, 'recon', 0, 'process', process, 'seqControl', controls);
end
