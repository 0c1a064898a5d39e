#include "textflag.h"

TEXT ·prefetchWrite(SB), NOSPLIT, $0-16
	MOVD p+0(FP), R0
	MOVD size+8(FP), R1

loop:
	PRFM (R0), PSTL1KEEP
	PRFM 64(R0), PSTL1KEEP
	ADD  $128, R0
	SUBS $128, R1
	BGT  loop
	RET

TEXT ·prefetchRead(SB), NOSPLIT, $0-16
	MOVD p+0(FP), R0
	MOVD size+8(FP), R1

loop:
	PRFM (R0), PLDL1KEEP
	PRFM 64(R0), PLDL1KEEP
	ADD  $128, R0
	SUBS $128, R1
	BGT  loop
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
