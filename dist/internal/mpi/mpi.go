// Package mpi loads Open MPI, or MPICH or a library with its ABI, at run time, and
// moves bytes through it. All calls must come from one locked thread.
package mpi

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"
	"unsafe"
)

// Family is an ABI of MPI.
type Family string

// The families.
const (
	OpenMPI Family = "Open MPI"
	MPICH   Family = "MPICH"
)

// piece is the most bytes in a message. It keeps every count far below MPI's limit of
// 2³¹, and a piece is still in the cache when it is summed.
const piece = 1 << 20

// Comm is MPI_COMM_WORLD. It is a ranks.Transport.
//
// An error after Init is fatal, as MPI has it by default: the library prints it and
// ends the job, which is all that can be done once a rank is out of reach.
type Comm struct {
	library
	rank, size int

	// MPI sees only this memory, which is never freed. A library remembers the pages that it has
	// registered with a network card, and would not notice Go's runtime giving them back.
	*shared
}

type shared struct {
	send, receive [piece]byte
	requests      [2]uintptr // MPICH's are 32 bits, and so use the start of one
	number        int32
}

// library is what Comm uses of one.
type library struct {
	initThread, finalize, commRank, commSize uintptr
	isend, irecv, iallgather, ibcast, test   uintptr
	world, byteType, ignoreStatus            uintptr
}

// Init loads the first of some libraries that opens, and joins the job.
func Init(names []string) (*Comm, error) {
	// Both take over SIGSEGV, and Go could then no longer turn a nil dereference into a panic.
	if err := errors.Join(os.Setenv("UCX_ERROR_SIGNALS", ""), os.Setenv("OMPI_MCA_opal_signal", "")); err != nil {
		return nil, err
	}
	defer keepSignalHandlers()()
	find, err := open(names)
	if err != nil {
		return nil, err
	}
	c := new(Comm)
	if err := c.resolve(find); err != nil {
		return nil, err
	}
	memory, err := allocate(int(unsafe.Sizeof(shared{})))
	if err != nil {
		return nil, err
	}
	c.shared = (*shared)(memory)

	const threadFunneled = 1
	number := uintptr(unsafe.Pointer(&c.number))
	if code := call(c.initThread, 0, 0, threadFunneled, number); code != 0 {
		return nil, fmt.Errorf("MPI_Init_thread failed with the code %d", code)
	}
	call(c.commRank, c.world, number)
	c.rank = int(c.number)
	call(c.commSize, c.world, number)
	c.size = int(c.number)
	return c, nil
}

// resolve looks the functions up. Open MPI's handles are the addresses of symbols, and MPICH's are numbers.
func (l *library) resolve(find func(symbol string) uintptr) error {
	symbols := map[string]*uintptr{
		"MPI_Init_thread": &l.initThread, "MPI_Finalize": &l.finalize, "MPI_Comm_rank": &l.commRank, "MPI_Comm_size": &l.commSize,
		"MPI_Isend": &l.isend, "MPI_Irecv": &l.irecv, "MPI_Iallgather": &l.iallgather, "MPI_Ibcast": &l.ibcast, "MPI_Test": &l.test,
	}
	if find("ompi_mpi_comm_world") != 0 {
		symbols["ompi_mpi_comm_world"], symbols["ompi_mpi_byte"] = &l.world, &l.byteType
	} else {
		l.world, l.byteType, l.ignoreStatus = 0x44000000, 0x4c00010d, 1
	}
	var absent []string
	for name, address := range symbols {
		if *address = find(name); *address == 0 {
			absent = append(absent, name)
		}
	}
	if absent != nil {
		return fmt.Errorf("the library has no %s, so it is not MPI 3 or later", slices.Min(absent))
	}
	// MPICH's mpi.h names this symbol, so every library with its ABI has it. Any other would crash on its handles.
	if symbols["ompi_mpi_comm_world"] == nil && find("MPIR_Dup_fn") == 0 {
		return errors.New("the library has the ABI of neither Open MPI nor MPICH; in place of libmpi_abi, name the libmpi beside it")
	}
	return nil
}

// Rank returns this process's.
func (c *Comm) Rank() int { return c.rank }

// Size returns the number of ranks.
func (c *Comm) Size() int { return c.size }

// Piece returns the most bytes that one call may send or receive.
func (*Comm) Piece() int { return piece }

func (c *Comm) addresses() (send, receive uintptr) {
	return uintptr(unsafe.Pointer(&c.send)), uintptr(unsafe.Pointer(&c.receive))
}

func (c *Comm) request(i int) uintptr { return uintptr(unsafe.Pointer(&c.requests[i])) }

// AllGather returns every rank's part, joined.
func (c *Comm) AllGather(part []byte) []byte {
	all := c.receive[:len(part)*c.size]
	send, receive := c.addresses()
	count := uintptr(copy(c.send[:], part))
	call(c.iallgather, send, count, c.byteType, receive, count, c.byteType, c.world, c.request(0))
	c.wait(0)
	return all
}

// Shift sends data to the next rank, and returns so many bytes from the one before.
func (c *Comm) Shift(data []byte, bytes int) []byte {
	const tag = 0
	received := c.receive[:bytes]
	send, receive := c.addresses()
	count := uintptr(copy(c.send[:len(data)], data))
	// Two ranks share one connection. If the receive came first, the peer would start on its data
	// before it saw this rank's request to send, and its answer would wait behind that data.
	call(c.isend, send, count, c.byteType, uintptr((c.rank+1)%c.size), tag, c.world, c.request(1))
	call(c.irecv, receive, uintptr(bytes), c.byteType, uintptr((c.rank+c.size-1)%c.size), tag, c.world, c.request(0))
	c.wait(0)
	c.wait(1)
	return received
}

// Broadcast fills data with the root's.
func (c *Comm) Broadcast(data []byte, root int) {
	staged := c.send[:len(data)]
	if c.rank == root {
		copy(staged, data)
	}
	send, _ := c.addresses()
	call(c.ibcast, send, uintptr(len(data)), c.byteType, uintptr(root), c.world, c.request(0))
	if c.wait(0); c.rank != root {
		copy(data, staged)
	}
}

// Close leaves the job.
//
// Over TCP, MPICH 4.0 hangs in MPI_Finalize if a rank gets through its part of it
// while another still polls for its last message. So all first stop polling.
func (c *Comm) Close() {
	time.Sleep(10 * maxSleep)
	call(c.finalize)
}
