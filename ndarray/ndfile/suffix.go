package ndfile

import (
	"archive/zip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ndbridge/ndbridge/internal/system"
)

var (
	ownSuffixes        = []string{".npy", ".npz", ".safetensors"}
	compressedSuffixes = []string{".gz", ".bz2", ".xz", ".lzma", ".zst", ".lz4"}
	// otherSuffixes stand for formats that we do not write. Their readers could not open our file.
	otherSuffixes = strings.Fields(`.pt .pth .ckpt .bin .pt2 .ptl .pte .torchscript .t7 .pkl .pickle .joblib .dill
		.h5 .hdf5 .hdf .keras .pb .tflite .tfrecord .onnx .ort .gguf .ggml .msgpack .mlmodel .pdparams .caffemodel .nemo .engine
		.mat .nc .zarr .fits .nii .parquet .arrow .feather .json .jsonl .yaml .yml .csv .tsv .txt .xlsx
		.png .jpg .jpeg .tif .tiff .wav .zip .tar .tgz .7z`)
)

func suffixOf(name string) string { return strings.ToLower(filepath.Ext(name)) }

// pathSuffix heeds the file that would be replaced, if a link to it says nothing itself.
func pathSuffix(path string) string {
	suffix := suffixOf(path)
	if slices.Contains(ownSuffixes, suffix) || isForeign(suffix) {
		return suffix
	}
	return suffixOf(system.FollowLinks(path).Path)
}

var errReplacesCheckpoint = badFile("it is a checkpoint from torch.save, and would be replaced with another format: end the name in " +
	`.safetensors or .npy, or insist, as with format="safetensors" in Python or Options.Format in Go`)

// holdsCheckpoint reports whether saving would replace a file that torch wrote. Such files go by any name.
func holdsCheckpoint(path string) bool {
	info, err := os.Stat(path)
	if err != nil || !hasSize(info) || system.FollowLinks(path).IsDescriptor {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	prefix, _ := (&source{file: file, end: info.Size()}).peek(signatureSize)
	if !isZip(prefix) {
		return isLegacyTorch(prefix) || isTorchTar(prefix)
	}
	archive, _ := zip.NewReader(file, info.Size())
	return archive != nil && slices.ContainsFunc(archive.File, func(m *zip.File) bool { return marksTorch(m.Name) })
}

// streamSuffix looks past that of a compressor, which the stream itself may be.
func streamSuffix(name string) string {
	if slices.Contains(compressedSuffixes, suffixOf(name)) {
		name = strings.TrimSuffix(name, filepath.Ext(name))
	}
	return suffixOf(name)
}

func isForeign(suffix string) bool {
	return slices.Contains(otherSuffixes, suffix) || slices.Contains(compressedSuffixes, suffix)
}

// formatOf chooses a format, unless the suffix promises another. One array may be
// called .npz, since NumPy opens both of its formats by their content.
func formatOf(suffix string, isOneArray bool) (string, error) {
	format, misleading := "safetensors", ".npy"
	if isOneArray {
		format, misleading = "npy", ".safetensors"
	} else if suffix == ".npz" {
		format = "npz"
	}
	if suffix == misleading || isForeign(suffix) {
		return "", badFile("the suffix %q stands for another format than %s, which would be written: end the name in .%[2]s, "+
			"or insist, as with format=%[2]q in Python or Options.Format in Go", suffix, format)
	}
	return format, nil
}
