function lesionscope_scanner(varargin)
%LESIONSCOPE_SCANNER Run a Vantage and a linear array for LesionScope, until VSX's window is closed.
%   lesionscope_scanner('port', 5730) listens on this computer only. Nothing fires until a host asks.
%
%   'port'           TCP port to listen on (required)
%   'address'        interface to listen on ('127.0.0.1'); there is no password, so keep to a private link
%   'probe'          the probe's name, as computeTrans knows it ('L7-4')
%   'channels'       the system's receive channels: 64 on a Vantage 64 LE, 128 or 256 on the others (64)
%   'samples'        length of a photoacoustic record at 62.5 MS/s, a multiple of 128 (2048)
%   'echo_samples'   length of a B-mode record, likewise (2560)
%   'preamp_db'      gain of the low-noise preamplifier: 15, 18 or 24 (24)
%   'echo_every'     a B-mode frame follows every nth shot (4); 0 for none
%   'echo_volts'     B-mode transmit voltage (10)
%   'gain'           photoacoustic gain, 0 to 1023, the same at every depth (900)
%   'echo_gain'      B-mode gain, likewise (500)
%   'light_lag_us'   measured time from the start of reception to the light (0)
%   'tag_columns'    buffer column that holds the time tag, for all apertures or for each (1)

parser = inputParser;
parser.FunctionName = 'lesionscope_scanner';
parser.addParameter('port', []);
parser.addParameter('address', '127.0.0.1', @ischar);
parser.addParameter('probe', 'L7-4', @ischar);
parser.addParameter('channels', 64, @(count) isscalar(count) && ismember(count, [64 128 256]));
parser.addParameter('samples', 2048, @is_record_length);
parser.addParameter('echo_samples', 2560, @is_record_length);
parser.addParameter('preamp_db', 24, @(gain) isscalar(gain) && ismember(gain, [15 18 24]));
parser.addParameter('echo_every', 4);
parser.addParameter('echo_volts', 10);
parser.addParameter('gain', 900);
parser.addParameter('echo_gain', 500);
parser.addParameter('light_lag_us', 0);
parser.addParameter('tag_columns', 1);
parser.parse(varargin{:});
options = parser.Results;
require(options, 'port', 0, 65535, {'scalar', 'integer'});
require(options, 'echo_every', 0, 100, {'scalar', 'integer'});
require(options, 'echo_volts', 1.6, 50, {'scalar'});
require(options, 'gain', 0, 1023, {'scalar'});
require(options, 'echo_gain', 0, 1023, {'scalar'});
require(options, 'light_lag_us', -10, 10, {'scalar'});
require(options, 'tag_columns', 1, 256, {'row', 'integer'});

[workspace, options] = lesionscope_setup(options);
filename = [tempname '.mat'];
save(filename, '-struct', 'workspace');
remove_file = onCleanup(@() delete(filename));
lesionscope_bridge('open', options);
close_bridge = onCleanup(@() lesionscope_bridge('close'));
assignin('base', 'filename', filename);
evalin('base', 'VSX');
end

function ok = is_record_length(samples)
ok = isscalar(samples) && ismember(samples, 128:128:8192);
end

function require(options, name, low, high, attributes)
validateattributes(options.(name), {'double'}, [attributes, {'finite', '>=', low, '<=', high}], ...
    'lesionscope_scanner', name);
end
