package vision

import (
	"context"
	"fmt"
	"io/fs"
	"iter"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/memory"
)

// Loader decodes the JPEG and PNG files under a folder. An image's class is the
// subfolder that it lies in.
//
//ndbridge:export immutable
type Loader struct {
	files           []file
	classes         []string
	size, batchSize int
	pool            *memory.Pool
}

type file struct {
	path  string
	class int64
}

// Batch is some images and their classes.
type Batch struct {
	Images *ndarray.Array // float32[n,3,size,size], from 0 to 1.
	Labels *ndarray.Array // int64[n], indices into Classes.
	Paths  []string
}

const maxCachedBytes = 256 << 20

// NewLoader finds the images under folder. They will be scaled to size by size
// pixels, and come batchSize at a time.
func NewLoader(folder string, size, batchSize int) (*Loader, error) {
	if size < 1 || batchSize < 1 {
		return nil, fmt.Errorf("%w: want a positive size and batch size, got %d and %d", ndarray.ErrShape, size, batchSize)
	}
	l := &Loader{size: size, batchSize: batchSize, pool: memory.NewPool(nil, maxCachedBytes)}
	if err := l.find(folder, "."); err != nil {
		return nil, err
	}
	if len(l.files) == 0 {
		return nil, fmt.Errorf("no JPEG or PNG files under %s", folder)
	}
	return l, nil
}

// find adds the images under folder, whose class is "." at the top. It follows links,
// and skips hidden names, such as the ._ files that macOS leaves beside images.
func (l *Loader) find(folder, class string) error {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name, path, isFolder := entry.Name(), filepath.Join(folder, entry.Name()), entry.IsDir()
		if strings.HasPrefix(name, ".") {
			continue
		}
		if entry.Type() == fs.ModeSymlink {
			target, err := os.Stat(path) // It fails in a loop of links, too.
			if err != nil {
				return err
			}
			isFolder = target.IsDir()
		}
		switch {
		case isFolder:
			if class != "." {
				name = class
			}
			if err := l.find(path, name); err != nil {
				return err
			}
		case slices.Contains([]string{".jpg", ".jpeg", ".png"}, strings.ToLower(filepath.Ext(name))):
			if !slices.Contains(l.classes, class) {
				l.classes = append(l.classes, class)
			}
			l.files = append(l.files, file{path, int64(slices.Index(l.classes, class))})
		}
	}
	return nil
}

// Classes returns the names of the subfolders, with "." for images in the folder itself.
func (l *Loader) Classes() []string { return l.classes }

// Len returns the number of images.
func (l *Loader) Len() int { return len(l.files) }

// Batches yields every image once, in an order that depends only on seed.
func (l *Loader) Batches(ctx context.Context, seed uint64) iter.Seq2[Batch, error] {
	batches, _ := l.Shard(ctx, seed, 0, 1)
	return batches
}

// Shard is Batches for one of several processes. Given one seed, the ranks from
// 0 to ranks-1 see every image once between them.
func (l *Loader) Shard(ctx context.Context, seed uint64, rank, ranks int) (iter.Seq2[Batch, error], error) {
	if rank < 0 || rank >= ranks {
		return nil, fmt.Errorf("rank is %d, want 0 to %d", rank, ranks-1)
	}
	var files []file
	for place, i := range rand.New(rand.NewPCG(seed, 0)).Perm(len(l.files)) {
		if place%ranks == rank {
			files = append(files, l.files[i])
		}
	}
	return ndarray.Prefetch(ctx, slices.Chunk(files, l.batchSize), 0, l.load), nil
}

func (l *Loader) load(ctx context.Context, files []file) (Batch, error) {
	scope := ndarray.NewScope()
	defer scope.Close() // On an error or a panic, this frees the batch.

	n, size := int64(len(files)), int64(l.size)
	images, err := scope.FromNDAlloc(l.pool, []int64{n, 3, size, size}, dlpack.Float32, dlpack.CPU())
	if err != nil {
		return Batch{}, err
	}
	pixels, err := ndarray.Data[float32](images)
	if err != nil {
		return Batch{}, err
	}
	classes, paths := make([]int64, n), make([]string, n)
	for i, f := range files {
		if err := ctx.Err(); err != nil {
			return Batch{}, err
		}
		classes[i], paths[i] = f.class, f.path
		if err := l.decode(f.path, pixels[i*3*l.size*l.size:]); err != nil {
			return Batch{}, err
		}
	}
	labels, err := ndarray.FromSlice(classes)
	if err != nil {
		return Batch{}, err
	}
	return Batch{images, labels, paths}, scope.Detach(images)
}

// Close gives back the memory that the loader keeps for later batches.
func (l *Loader) Close() error { return l.pool.Close() }
