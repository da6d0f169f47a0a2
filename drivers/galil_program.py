"""The program that the Galil tuner's driver downloads, in the controller's own language.

#HOME jogs back until the following error shows that the motor is pushing on its hard stop. It then goes
forward by `offset` and makes that zero. It runs on the controller, so that a dead host cannot leave the
motor pushing.

#SCAN waits for edges on input 1. On each, #ININT checks that the motor was at rest within `window` of
`lspos[entry]`, and sends it to the next entry. It counts the edge in `pulses` only after it has counted
any failure in `missed`, so that a count is never read without its verdict.
"""

PUSH_COUNTS = 1000  # the following error that means the hard stop

PROGRAM = f"""\
#HOME
JG -10000
BG X
#SEEK
JP #SEEK,@ABS[_TEX]<{PUSH_COUNTS}
ST X
AM X
PA _TPX-{PUSH_COUNTS}+offset
SP 150000
BG X
AM X
DP 0
homed=1
EN
#SCAN
II 1
armed=1
#IDLE
WT 1000
JP #IDLE
#ININT
away=@ABS[_TPX-lspos[entry]]
entry=entry+1
JP #CHECK,entry<entries
entry=0
#CHECK
JP #MISS,_BGX=1
JP #MISS,away>window
PA lspos[entry]
BG X
JP #COUNT
#MISS
missed=missed+1
#COUNT
pulses=pulses+1
AI 1
RI 1"""
