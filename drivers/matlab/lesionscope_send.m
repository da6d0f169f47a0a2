function lesionscope_send(frame)
%LESIONSCOPE_SEND Called by VSX with each shot's buffer frame.
lesionscope_bridge('send', frame);
end
