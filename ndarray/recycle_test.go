package ndarray

import "testing"

func TestEachFreeListHasOneSizeThatHoldsItsAllocations(t *testing.T) {
	sizes := map[*freeList]int64{}
	for size := range int64(maxRecycled + 1) {
		list, rounded := classOf(size)
		if before, seen := sizes[list]; seen && before != rounded || rounded < size || rounded > size+max(size/4, cpuAlignment) {
			t.Fatalf("%d bytes get a chunk of %d, from a list of %d", size, rounded, before)
		}
		sizes[list] = rounded
	}
	if list, _ := classOf(maxRecycled + 1); list != nil || len(sizes) != sizeClasses {
		t.Fatalf("there are %d classes, and larger sizes have the list %p", len(sizes), list)
	}
}
