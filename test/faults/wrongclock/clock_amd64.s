#include "textflag.h"

TEXT ·divert(SB), NOSPLIT, $0-8
	MOVQ seconds+0(FP), AX
	MOVQ AX, ·offset(SB)
	MOVQ runtime·vdsoClockgettimeSym(SB), AX
	MOVQ AX, ·trueClock(SB)
	LEAQ ·shiftedClock(SB), AX
	MOVQ AX, runtime·vdsoClockgettimeSym(SB)
	RET

// shiftedClock is clock_gettime in C's calling convention: DI is the clock, of which 0 is the wall's, and SI the result.
TEXT ·shiftedClock(SB), NOSPLIT|NOFRAME, $0-0
	MOVQ  ·trueClock(SB), AX
	TESTL DI, DI
	JZ    wall
	JMP   AX

wall:
	PUSHQ SI
	CALL  AX
	POPQ  SI
	MOVQ  ·offset(SB), CX
	MOVQ  (CX), CX
	ADDQ  CX, (SI)
	RET
