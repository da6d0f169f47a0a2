function [layout, description] = lesionscope_describe(options)
%LESIONSCOPE_DESCRIBE Read back what VSX made of the set-up.
%   layout gives each Receive's rows and columns in a buffer frame; description is the answer to HELLO.

Resource = evalin('base', 'Resource');
Trans = evalin('base', 'Trans');
Receive = evalin('base', 'Receive');
TW = evalin('base', 'TW');
assert(evalin('base', 'VDAS') && Resource.Parameters.simulateMode == 0, ...
    'VSX is simulating: it found no hardware, or Simulate is on');

for k = numel(Receive):-1:1
    layout(k).rows = Receive(k).startSample:Receive(k).endSample;
    layout(k).columns = Trans.Connector(Receive(k).Apod ~= 0);
end

sampling = @(k, first_sample_us) struct('rate_mhz', Receive(k).decimSampleRate / Receive(k).quadDecim, ...
    'samples', numel(layout(k).rows), 'first_sample_us', first_sample_us);
description.identity = ['Verasonics Vantage with ' Trans.name];
description.probe = struct('elements', Trans.numelements, 'pitch_mm', Trans.spacingMm, ...
    'band_mhz', Trans.Bandwidth, ...
    'lens_delay_us', 1000 * Trans.lensCorrection / Resource.Parameters.speedOfSound);
description.apertures = options.apertures;
description.sampling = sampling(1, -options.light_lag_us);
description.echo_sampling = sampling(numel(Receive), -TW.peak / Trans.frequency);
end
