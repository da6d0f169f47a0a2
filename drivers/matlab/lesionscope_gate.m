function lesionscope_gate(varargin)
%LESIONSCOPE_GATE Called by VSX before each shot. It returns only when a live host wants that shot.
lesionscope_bridge('gate');
end
