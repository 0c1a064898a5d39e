#include "textflag.h"

TEXT ·prefetchWrite(SB), NOSPLIT, $0-8
	MOVD p+0(FP), R0
	PRFM (R0), PSTL1KEEP
	PRFM 64(R0), PSTL1KEEP
	RET

TEXT ·prefetchRun(SB), NOSPLIT, $0-8
	MOVD p+0(FP), R0
	ADD  $640, R0, R1

loop:
	PRFM (R0), PSTL1KEEP
	ADD  $64, R0
	CMP  R1, R0
	BLO  loop
	RET

TEXT ·prefetchRunToRead(SB), NOSPLIT, $0-8
	MOVD p+0(FP), R0
	ADD  $640, R0, R1

loop:
	PRFM (R0), PLDL1KEEP
	ADD  $64, R0
	CMP  R1, R0
	BLO  loop
	RET

// YIELD does nothing on most cores; ISB takes about as long as amd64's PAUSE.
TEXT ·Pause(SB), NOSPLIT, $0-0
	ISB $15
	RET

TEXT ·loadFence(SB), NOSPLIT, $0-0
	DMB $9 // ISHLD
	RET

TEXT ·storeFence(SB), NOSPLIT, $0-0
	DMB $10 // ISHST
	RET
