function lesionscope_scanner(varargin)
%LESIONSCOPE_SCANNER Run a Vantage 64 LE with an L7-4 for LesionScope, until VSX's window is closed.
%   lesionscope_scanner('port', 5730) listens on this computer only. Nothing fires until a host asks.
%
%   'port'           TCP port to listen on (required)
%   'address'        interface to listen on ('127.0.0.1'); there is no password, so keep to a private link
%   'echo_every'     a B-mode frame follows every nth shot (4); 0 for none
%   'echo_volts'     B-mode transmit voltage (10)
%   'gain'           photoacoustic gain, 0 to 1023, the same at every depth (900)
%   'echo_gain'      B-mode gain, likewise (500)
%   'light_lag_us'   measured time from the start of reception to the light (0)
%   'tag_columns'    buffer column that holds the time tag, for each half of the array ([1 1])

parser = inputParser;
parser.FunctionName = 'lesionscope_scanner';
parser.addParameter('port', []);
parser.addParameter('address', '127.0.0.1', @ischar);
parser.addParameter('echo_every', 4);
parser.addParameter('echo_volts', 10);
parser.addParameter('gain', 900);
parser.addParameter('echo_gain', 500);
parser.addParameter('light_lag_us', 0);
parser.addParameter('tag_columns', [1 1]);
parser.parse(varargin{:});
options = parser.Results;
require(options, 'port', 0, 65535, {'scalar', 'integer'});
require(options, 'echo_every', 0, 100, {'scalar', 'integer'});
require(options, 'echo_volts', 1.6, 50, {'scalar'});
require(options, 'gain', 0, 1023, {'scalar'});
require(options, 'echo_gain', 0, 1023, {'scalar'});
require(options, 'light_lag_us', -10, 10, {'scalar'});
require(options, 'tag_columns', 1, 128, {'numel', 2, 'integer'});

workspace = lesionscope_setup(options);
filename = [tempname '.mat'];
save(filename, '-struct', 'workspace');
remove_file = onCleanup(@() delete(filename));
lesionscope_bridge('open', options);
close_bridge = onCleanup(@() lesionscope_bridge('close'));
assignin('base', 'filename', filename);
evalin('base', 'VSX');
end

function require(options, name, low, high, attributes)
validateattributes(options.(name), {'double'}, [attributes, {'finite', '>=', low, '<=', high}], ...
    'lesionscope_scanner', name);
end
