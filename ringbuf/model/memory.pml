// Shared memory as the models see it, which allows what amd64 or arm64 does.
//
// Each process has a store buffer, and reads its own stores from it. They leave
// in any order that these rules allow:
//
//	PLAIN    after earlier stores to the same word, and those before a store fence
//	RELEASE  after all earlier stores
//	FENCED   the same, and before any later load
//
// Loads acquire, as all of ringbuf's atomic ones do. A model defines WORDS, and
// BUFFERS of DEPTH stores each. A process that stores has a buffer's index in
// its variable cpu, and ends with flush().

// A mutant takes one thing out of a model, which must then fail. -DMUTANT=NoPinFence
// picks one. Without that it is picked by number when the verifier starts, so
// that one build serves for all.
#ifdef MUTANT
#define pick_mutant() skip
#else
hidden byte mutant;
#define MUTANT        mutant
#define pick_mutant() c_code { mutant = atoi(getenv("MUTANT") ?: "0"); }
#endif

#define WITHOUT(name)              (MUTANT == name)
#define UNLESS(name, weak, strong) (WITHOUT(name) -> weak : strong)

#define PLAIN   0
#define RELEASE 1
#define FENCED  2

#define FENCE 255 // in place of a word

#define MAX(a, b) ((a) > (b) -> (a) : (b))

typedef Buffer {
	byte size, word[DEPTH], value[DEPTH], order[DEPTH];
	byte fenced;   // how many of them are FENCED
	bool draining  // its process is at a load or a flush
}

byte memory[WORDS];
Buffer buffers[BUFFERS];
hidden byte i, may_leave; // hidden variables are sound only within a d_step

#define B buffers[cpu]

inline remove(k) {
	B.size--;
	for (i : k .. DEPTH - 2) {
		B.word[i] = B.word[i + 1]; B.value[i] = B.value[i + 1]; B.order[i] = B.order[i + 1]
	}
	B.word[DEPTH - 1] = 0; B.value[DEPTH - 1] = 0; B.order[DEPTH - 1] = 0
}

// Nobody can see a store enter the buffer. So nothing is lost, and the search is
// smaller, if others leave only when it is full or its process looks at memory.
active [BUFFERS] proctype drain() {
	byte cpu = _pid, k;

end:	do
	:: atomic {
		B.size == DEPTH || B.size > 0 && B.draining;
		do
		:: k + 1 < B.size && B.word[k + 1] != FENCE -> k++
		:: break
		od;
		d_step {
			may_leave = k == 0 || B.order[k] == PLAIN;
			for (i : 0 .. DEPTH - 1) {
				may_leave = may_leave && (i >= k || B.word[i] != B.word[k])
			}
			if
			:: may_leave ->
				memory[B.word[k]] = B.value[k];
				B.fenced = B.fenced - (B.order[k] == FENCED);
				remove(k)
			:: else
			fi;
			k = 0;
			do
			:: B.word[0] == FENCE -> remove(0)
			:: else -> break
			od;
			skip
		}
	}
	od
}

inline store(at, v, how) {
	d_step {
		B.size < DEPTH;
		B.word[B.size] = at; B.value[B.size] = v; B.order[B.size] = how;
		B.fenced = B.fenced + (B.order[B.size] == FENCED);
		B.size++
	}
}

inline store_fence(name) {
	atomic {
		B.size < DEPTH;
		if
		:: WITHOUT(name) || B.size == 0
		:: else -> store(FENCE, 0, RELEASE)
		fi
	}
}

inline load(into, at) {
	B.draining = true;
	d_step {
		B.fenced == 0;
		into = memory[at];
		for (i : 0 .. DEPTH - 1) {
			into = (i < B.size && B.word[i] == at -> B.value[i] : into)
		}
		B.draining = false
	}
}

inline flush() {
	B.draining = true;
	d_step { B.size == 0; B.draining = false }
}
