package cachebench

import (
	"crypto/sha256"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

func stringKey(i int) string {
	return fmt.Sprintf("system:serviceaccount:telemetry:agent-%d", i)
}

func digestKey(i int) [32]byte {
	return sha256.Sum256([]byte(stringKey(i)))
}

// zipfTrace draws n ranks below keys. Unlike rand.Zipf, it allows skews of 1
// and less, which is where real traffic lies.
func zipfTrace(seed uint64, skew float64, keys, n int) []int {
	cumulative := make([]float64, keys)
	var total float64
	for i := range cumulative {
		total += math.Pow(float64(i+1), -skew)
		cumulative[i] = total
	}
	rng := rand.New(rand.NewPCG(seed, 0))
	trace := make([]int, n)
	for i := range trace {
		trace[i], _ = slices.BinarySearch(cumulative, rng.Float64()*total)
	}
	return trace
}
