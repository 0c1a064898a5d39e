#include "textflag.h"

// The assembler has no mnemonic for PREFETCHW.
TEXT ·prefetchWrite(SB), NOSPLIT, $0-8
	MOVQ p+0(FP), AX
	BYTE $0x0F; BYTE $0x0D; BYTE $0x08             // PREFETCHW (AX)
	BYTE $0x0F; BYTE $0x0D; BYTE $0x48; BYTE $0x40 // PREFETCHW 64(AX)
	RET

TEXT ·prefetchRun(SB), NOSPLIT, $0-8
	MOVQ p+0(FP), AX
	LEAQ 640(AX), BX

loop:
	BYTE $0x0F; BYTE $0x0D; BYTE $0x08
	BYTE $0x0F; BYTE $0x0D; BYTE $0x48; BYTE $0x40
	ADDQ $128, AX
	CMPQ AX, BX
	JB   loop
	RET

TEXT ·prefetchRunToRead(SB), NOSPLIT, $0-8
	MOVQ p+0(FP), AX
	LEAQ 640(AX), BX

loop:
	PREFETCHT0 (AX)
	PREFETCHT0 64(AX)
	ADDQ $128, AX
	CMPQ AX, BX
	JB   loop
	RET

TEXT ·Pause(SB), NOSPLIT, $0-0
	PAUSE
	RET
