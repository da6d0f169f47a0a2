function [vsx, options] = lesionscope_setup(options)
%LESIONSCOPE_SETUP The structures that VSX loads, as the fields of one struct.
%   An aperture is a block of as many elements as the system can receive at once. The options come back
%   with their number added, as apertures, and with one of tag_columns for each.
%
%   Each shot is a buffer frame of its own, and each aperture has a frame in both buffers. Buffer 1 takes
%   bare shots. Buffer 2 takes a shot followed by a B-mode record for every aperture.

rate_mhz = 62.5;

% computeTGCWaveform looks for a variable of this name in its caller.
Trans = computeTrans(struct('name', options.probe, 'units', 'mm'));
elements = Trans.numelements;
transmitters = max(128, options.channels);
options.apertures = ceil(elements / options.channels);
if isscalar(options.tag_columns)
    options.tag_columns = repmat(options.tag_columns, 1, options.apertures);
end
check_probe(Trans, options, transmitters);
vsx.Trans = Trans;

% A probe of up to 128 elements uses only half of a Vantage 256.
columns = 128 * ceil(elements / 128);
vsx.Resource.Parameters = struct('numTransmit', columns, 'numRcvChannels', min(options.channels, columns), ...
    'speedOfSound', 1540, 'simulateMode', 0, 'waitForProcessing', 1, 'startEvent', 1);
vsx.Resource.VDAS.dmaTimeout = 1000;
vsx.Resource.VDAS.watchdogTimeout = 0;  % off: the gate blocks for as long as the scanner is stopped
vsx.Resource.VDAS.acqTimeTagEnable = 1;
rows_with_echo = options.samples + options.apertures * options.echo_samples;
vsx.Resource.RcvBuffer = struct('datatype', 'int16', 'colsPerFrame', columns, ...
    'numFrames', options.apertures, 'rowsPerFrame', {options.samples, rows_with_echo});
vsx.RcvProfile.LnaGain = options.preamp_db;

% TX 1 is silent. TX 2 is an unsteered plane wave.
vsx.Trans.maxHighVoltage = volt_limit(Trans);
vsx.TPC.hv = options.echo_volts;
vsx.TW = struct('type', 'parametric', 'Parameters', [Trans.frequency, 0.67, 2, 1]);
vsx.TX = struct('waveform', 1, 'Origin', [0 0 0], 'focus', 0, 'Steer', [0 0], ...
    'Apod', {zeros(1, elements), ones(1, elements)}, 'Delay', zeros(1, elements));

% Depths are in wavelengths, round trip. VSX raises a record to a multiple of 128 samples, so asking for
% 64 fewer keeps a rounding error from adding a block.
depth = @(samples) (samples - 64) / (2 * rate_mhz / Trans.frequency);

% TGC 1 is for shots, and TGC 2 for echoes.
gains = [options.gain, options.echo_gain];
for k = 1:2
    tgc = struct('CntrlPts', gains(k) * ones(1, 8), 'rangeMax', depth(max(options.samples, options.echo_samples)));
    tgc.Waveform = computeTGCWaveform(tgc);
    vsx.TGC(k) = tgc;
end

% lesionscope_sequence relies on this order, in Receive and in Process: all of buffer 1, then buffer 2.
aperture_of_element = floor((0:elements - 1) / (elements / options.apertures));
record = @(buffer, frame, number, aperture, samples, tgc) struct( ...
    'Apod', double(aperture_of_element == aperture), 'startDepth', 0, 'endDepth', depth(samples), ...
    'TGC', tgc, 'bufnum', buffer, 'framenum', frame, 'acqNum', number, 'sampleMode', 'custom', ...
    'decimSampleRate', rate_mhz, 'mode', 0, 'callMediaFunc', 0);
external = @(name, source) struct('classname', 'External', 'method', name, ...
    'Parameters', {[source, {'dstbuffer', 'none'}]});
records = {};
vsx.Process = [external('lesionscope_enter', {'srcbuffer', 'none'}), ...
    external('lesionscope_gate', {'srcbuffer', 'none'})];
for buffer = 1:2
    for frame = 1:options.apertures
        records{end + 1} = record(buffer, frame, 1, frame - 1, options.samples, 1); %#ok<AGROW>
        if buffer == 2
            for echo = 1:options.apertures
                records{end + 1} = record(buffer, frame, 1 + echo, echo - 1, options.echo_samples, 2); %#ok<AGROW>
            end
        end
        vsx.Process(end + 1) = external('lesionscope_send', ...
            {'srcbuffer', 'receive', 'srcbufnum', buffer, 'srcframenum', frame});
    end
end
vsx.Receive = [records{:}];

% Until a host asks for one, the loaded sequence has no trigger output at all.
[vsx.Event, vsx.SeqControl] = lesionscope_sequence(options.apertures, options.echo_every, []);
end

function check_probe(Trans, options, transmitters)
assert(~isfield(Trans, 'HVMux'), 'the %s has a multiplexer of its own, which is not supported', Trans.name);
assert(Trans.type == 0, 'the %s is not a linear array', Trans.name);
assert(Trans.numelements <= transmitters && mod(Trans.numelements, options.apertures) == 0, ...
    'the %s has %d elements, which %d channels cannot serve', Trans.name, Trans.numelements, options.channels);
assert(options.echo_volts <= volt_limit(Trans), ...
    'echo_volts is above the %g V that the %s allows', volt_limit(Trans), Trans.name);
assert(numel(options.tag_columns) == options.apertures, 'tag_columns needs one column, or one for each aperture');
end

function volts = volt_limit(Trans)
% Ours, or the probe's own if that is lower.
volts = 50;
if isfield(Trans, 'maxHighVoltage')
    volts = min(volts, Trans.maxHighVoltage);
end
end
