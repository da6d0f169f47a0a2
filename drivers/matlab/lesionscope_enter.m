function lesionscope_enter(varargin)
%LESIONSCOPE_ENTER Called by VSX when the sequence begins at its first event.
lesionscope_bridge('enter');
end
