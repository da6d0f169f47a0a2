function [Event, SeqControl, shots] = lesionscope_sequence(echo_every, delay_us)
%LESIONSCOPE_SEQUENCE The event list, for the structures of lesionscope_setup.
%   delay_us is the time from the flashlamp's trigger to the Q-switch's (235). Given [], a delay generator
%   fires the Q-switch, and the scanner only receives. Both forms have the same length and numbering.
%   shots gives, for each shot of the loop, its half and the Receive of the shot and of its two echoes.

if nargin < 2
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

Event = event('enter', 0, 0, 1, 0);
shots = struct('half', {}, 'receive', {}, 'echoes', {});
for n = 1:lcm(2, max(echo_every, 1))
    half = mod(n - 1, 2);
    has_echo = echo_every > 0 && mod(n, echo_every) == 0;
    transfer = numel(SeqControl) + 1;
    SeqControl = [SeqControl, control('transferToHost', []), ...
        control('waitForTransferComplete', transfer), control('markTransferProcessed', transfer)]; %#ok<AGROW>
    if has_echo
        first = 3 + 3 * half;
        shots(n) = struct('half', half, 'receive', first, 'echoes', first + [1 2]);
        acquire = [event('shot', 1, first, 0, [TRIGGER_OUT(fires), SPACING]), ...
            event('echo, low half', 2, first + 1, 0, SPACING), ...
            event('echo, high half', 2, first + 2, 0, transfer)];
    else
        shots(n) = struct('half', half, 'receive', 1 + half, 'echoes', []);
        acquire = event('shot', 1, 1 + half, 0, [TRIGGER_OUT(fires), transfer]);
    end
    % The hardware waits at the sync until the gate has returned, so each pulse needs MATLAB's consent.
    % The sync comes before the trigger so that no software lies between flashlamp and Q-switch.
    Event = [Event, event('gate', 0, 0, 2, YIELD), event('hold for the gate', 0, 0, 0, SYNC), ...
        event('wait for the trigger', 0, 0, 0, TRIGGER_IN), event('Q-switch delay', 0, 0, 0, DELAY * fires), ...
        acquire, event('wait for the data', 0, 0, 0, transfer + 1), ...
        event('send', 0, 0, 3 + half + 2 * has_echo, 0), event('release', 0, 0, 0, transfer + 2)]; %#ok<AGROW>
end
Event = [Event, event('repeat', 0, 0, 0, JUMP)];
end

function c = control(command, argument)
c = struct('command', command, 'condition', [], 'argument', argument);
end

function e = event(info, tx, rcv, process, controls)
e = struct('info', info, 'tx', tx, 'rcv', rcv, 'recon', 0, 'process', process, 'seqControl', controls);
end
