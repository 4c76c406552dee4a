package ndfile

import (
	"archive/zip"
	"io"
	"math"
)

// alignedZip writes an archive whose stored members start at multiples of dataAlignment.
type alignedZip struct {
	*zip.Writer
	written *countingWriter
	trailer int // The bytes that package zip has yet to write after the last member.
}

func newAlignedZip(w io.Writer) *alignedZip {
	written := &countingWriter{Writer: w}
	return &alignedZip{Writer: zip.NewWriter(written), written: written}
}

func (z *alignedZip) add(name string, method uint16, write func(io.Writer) error) error {
	header := &zip.FileHeader{Name: name, Method: method}
	if method == zip.Store {
		if err := z.Flush(); err != nil {
			return err
		}
		// The padding is the extra field that the zip specification has for it: ID, size, alignment.
		const fieldSize = 6
		padding := -(z.written.count + z.trailer + zipMemberHeader + len(name) + fieldSize) & (dataAlignment - 1)
		header.Extra = append([]byte{0x1e, 0xa1, byte(2 + padding), 0, dataAlignment, 0}, make([]byte, padding)...)
	}
	w, err := z.CreateHeader(header)
	if err != nil {
		return err
	}
	data := &countingWriter{Writer: w}
	err = write(data)
	if z.trailer = 16; int64(data.count) >= math.MaxUint32 {
		z.trailer = 24
	}
	return err
}

type countingWriter struct {
	io.Writer
	count int
}

func (w *countingWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	w.count += n
	return n, err
}
