package python

import (
	"bufio"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/contrib/model/internal/engine"
)

// program is what a worker runs. It reads it from standard input, so nothing is installed.
//
//go:embed worker.py
var program string

const bootstrap = "import sys; exec(compile(sys.stdin.read(), '<ndbridge worker>', 'exec'))"

// exitGrace is how long a worker that has closed its socket may take to exit by itself.
const exitGrace = time.Second

// errUnread marks a message that the worker never read, and that another may be given.
var errUnread = errors.New("before it took the call")

// process is a worker's process, and the socket to it. Messages are lines of JSON.
type process struct {
	cmd      *exec.Cmd
	socket   *net.UnixConn
	replies  *bufio.Reader
	lifeline lifeline
	exited   chan struct{} // Closed once the process is reaped.
	killed   atomic.Bool
	killing  sync.Once
}

// lifeline is a pipe whose reading end is set to send SIGKILL to the worker's process group
// when the writing end is written to or closed. Only this process holds the writing end. So
// the kernel ends the worker and its children when this process ends, however that happens.
type lifeline struct{ reader, writer *os.File }

func (l lifeline) tie(group int) error {
	fd := l.reader.Fd()
	for _, setting := range [][2]int{{unix.F_SETOWN, -group}, {unix.F_SETSIG, int(unix.SIGKILL)}, {unix.F_SETFL, unix.O_ASYNC}} {
		if _, err := unix.FcntlInt(fd, setting[0], setting[1]); err != nil {
			return os.NewSyscallError("fcntl", err)
		}
	}
	return nil
}

func (l lifeline) cut() {
	_, _ = l.writer.Write([]byte{0}) // Closing would not do while a fork has a copy.
	l.writer.Close()
	l.reader.Close()
}

func socketPair() (ours *net.UnixConn, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	file, theirs := os.NewFile(uintptr(fds[0]), "worker"), os.NewFile(uintptr(fds[1]), "supervisor")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		theirs.Close()
		return nil, nil, err
	}
	return conn.(*net.UnixConn), theirs, nil
}

func startProcess(s *settings) (*process, error) {
	socket, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	p := &process{socket: socket, replies: bufio.NewReader(&eagerReader{socket: socket}), exited: make(chan struct{})}
	if p.lifeline.reader, p.lifeline.writer, err = os.Pipe(); err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	p.cmd = &exec.Cmd{
		Path: s.interpreter, Args: []string{s.interpreter, "-u", "-X", "faulthandler", "-c", bootstrap, s.function},
		Dir: s.dir, Env: s.env, Stdout: os.Stderr, Stderr: os.Stderr,
		ExtraFiles: []*os.File{theirs, p.lifeline.reader}, SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
	stdin, err := p.cmd.StdinPipe()
	if err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		p.lifeline.cut()
		return nil, errors.Join(err, socket.Close())
	}
	err = p.lifeline.tie(p.cmd.Process.Pid)
	go p.reap()
	if err != nil {
		p.kill()
		p.stop()
		return nil, err
	}
	go func() { // Only now that it cannot be orphaned does the worker learn what to do.
		_, _ = io.WriteString(stdin, program) // A failure shows on the socket.
		stdin.Close()
	}()
	return p, nil
}

func (p *process) reap() {
	_ = p.cmd.Wait() // ProcessState has the outcome.
	p.kill()         // Its children, which may hold the socket open.
	close(p.exited)
}

// kill ends the process and its children. What it has sent can still be read.
func (p *process) kill() {
	p.killing.Do(func() {
		p.killed.Store(true)
		p.lifeline.cut()
		_ = p.cmd.Process.Kill()
		_ = p.socket.SetDeadline(time.Now().Add(exitGrace)) // In case a child has left the group.
	})
}

// killIfLate kills the process once limit has passed since any of the contexts ended. The
// function that it returns calls that off, and reports whether it was in time.
func (p *process) killIfLate(limit time.Duration, contexts ...context.Context) (callOff func() bool) {
	var decided atomic.Bool
	calledOff := make(chan struct{})
	watch := func() {
		select {
		case <-calledOff:
		case <-time.After(limit):
			if !decided.Swap(true) {
				p.kill()
			}
		}
	}
	stops := make([]func() bool, len(contexts))
	for i, ctx := range contexts {
		stops[i] = context.AfterFunc(ctx, watch)
	}
	return func() bool {
		for _, stop := range stops {
			stop()
		}
		close(calledOff)
		late := decided.Swap(true)
		if late {
			p.kill() // It may not have begun yet, and no other call must come first.
		}
		return !late
	}
}

func (p *process) isKilled() bool { return p.killed.Load() }

// stop closes the socket, which tells the worker to exit, and waits until it has or is killed.
func (p *process) stop() {
	p.socket.Close()
	<-p.exited
}

// send sends a message, with a descriptor of file unless that is nil.
func (p *process) send(file *os.File, message ...any) error {
	line, err := json.Marshal(message)
	if err != nil {
		return err
	}
	line = append(line, '\n')
	if file == nil {
		_, err = p.socket.Write(line)
	} else { // Such a message is short enough to go in one piece.
		_, _, err = p.socket.WriteMsgUnix(line, unix.UnixRights(int(file.Fd())), nil)
	}
	return p.lost(err)
}

func (p *process) receive(message any) error {
	line, err := p.replies.ReadBytes('\n')
	if err != nil {
		return p.lost(err)
	}
	if err := json.Unmarshal(line, message); err != nil {
		p.kill()
		return lostf("the worker sent a bad message: %w", err)
	}
	return nil
}

func lostf(format string, values ...any) error {
	return engine.Mark(model.ErrWorkerLost, fmt.Errorf(format, values...))
}

// lost turns a failure of the socket into an account of the worker's end.
func (p *process) lost(err error) error {
	if err == nil {
		return nil
	}
	defer time.AfterFunc(exitGrace, p.kill).Stop()
	<-p.exited
	if errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET) {
		return lostf("the worker ended (%v) %w", p.cmd.ProcessState, errUnread)
	}
	return lostf("the worker ended (%v)", p.cmd.ProcessState)
}
