function w = lesionscope_setup(options)
%LESIONSCOPE_SETUP The structures that VSX loads, as the fields of one struct.
%   Each shot is a buffer frame of its own. Buffer 1 takes bare shots, and buffer 2 a shot followed by
%   the two halves of a B-mode frame. In both, frame 1 is for the low half of the array, frame 2 the high.

rate_mhz = 62.5;
shot_samples = 2048;
echo_samples = 2560;

w.Resource.Parameters = struct('numTransmit', 128, 'numRcvChannels', 64, 'speedOfSound', 1540, ...
    'simulateMode', 0, 'waitForProcessing', 1, 'startEvent', 1);
w.Resource.VDAS.dmaTimeout = 1000;
w.Resource.RcvBuffer = struct('datatype', 'int16', 'colsPerFrame', 128, 'numFrames', 2, ...
    'rowsPerFrame', {shot_samples, shot_samples + 2 * echo_samples});

w.Trans = computeTrans(struct('name', 'L7-4', 'units', 'mm'));
w.Trans.maxHighVoltage = 50;
w.TPC.hv = options.echo_volts;
w.TW = struct('type', 'parametric', 'Parameters', [w.Trans.frequency, 0.67, 2, 1]);

% TX 1 is silent. TX 2 is an unsteered plane wave.
w.TX = struct('waveform', 1, 'Origin', [0 0 0], 'focus', 0, 'Steer', [0 0], ...
    'Apod', {zeros(1, 128), ones(1, 128)}, 'Delay', zeros(1, 128));

% Depths are in wavelengths, round trip. VSX raises a record to a multiple of 128 samples, so asking for
% 64 fewer keeps a rounding error from adding a block.
depth = @(samples) (samples - 64) / (2 * rate_mhz / w.Trans.frequency);

gains = [options.gain, options.echo_gain];
for k = 1:2
    tgc = struct('CntrlPts', gains(k) * ones(1, 8), 'rangeMax', depth(echo_samples));
    tgc.Waveform = computeTGCWaveform(tgc);
    w.TGC(k) = tgc;
end

record = @(buffer, frame, number, half, samples, tgc) struct( ...
    'Apod', double(floor((0:127) / 64) == half), 'startDepth', 0, 'endDepth', depth(samples), ...
    'TGC', tgc, 'bufnum', buffer, 'framenum', frame, 'acqNum', number, 'sampleMode', 'custom', ...
    'decimSampleRate', rate_mhz, 'mode', 0, 'callMediaFunc', 0);
with_echo = @(half) [record(2, half + 1, 1, half, shot_samples, 1), ...
    record(2, half + 1, 2, 0, echo_samples, 2), record(2, half + 1, 3, 1, echo_samples, 2)];
w.Receive = [record(1, 1, 1, 0, shot_samples, 1), record(1, 2, 1, 1, shot_samples, 1), ...
    with_echo(0), with_echo(1)];

external = @(name, source) struct('classname', 'External', 'method', name, ...
    'Parameters', {[source, {'dstbuffer', 'none'}]});
sender = @(buffer, frame) external('lesionscope_send', ...
    {'srcbuffer', 'receive', 'srcbufnum', buffer, 'srcframenum', frame});
w.Process = [external('lesionscope_enter', {'srcbuffer', 'none'}), ...
    external('lesionscope_gate', {'srcbuffer', 'none'}), ...
    sender(1, 1), sender(1, 2), sender(2, 1), sender(2, 2)];

% Until a host asks for one, the loaded sequence has no trigger output at all.
[w.Event, w.SeqControl] = lesionscope_sequence(options.echo_every, []);
end
