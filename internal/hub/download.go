package hub

import (
	"cmp"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/reprise/reprise/internal/atomicfile"
)

// download puts a file into the snapshot.
func (r *Repo) download(ctx context.Context, f remoteFile) error {
	lock, err := r.cache.lock(ctx, f.etag)
	if err != nil {
		return err
	}
	defer lock.Close()

	path := r.cache.snapshot(f.commit, f.name)
	if exists(path) {
		return nil // another process held the lock
	}
	isNew := !exists(r.cache.blob(f.etag))
	if isNew {
		if err := r.downloadBlob(ctx, f); err != nil {
			return err
		}
	}
	return r.cache.link(f.etag, path, isNew)
}

func (r *Repo) downloadBlob(ctx context.Context, f remoteFile) error {
	blob := r.cache.blob(f.etag)
	file, err := os.OpenFile(blob+".incomplete", os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	defer file.Close()
	t := &transfer{remoteFile: f, repo: r, file: file}
	if t.done, err = file.Seek(0, io.SeekEnd); err != nil {
		return err
	}

	// What an earlier run left may be bad, so a resumed file has a second chance.
	for resumed := t.done > 0; ; resumed = false {
		if err = t.complete(ctx); err == nil {
			err = t.verify()
		}
		if !errors.Is(err, errDamaged) {
			break
		}
		if cleared := t.restart(); cleared != nil || !resumed {
			return cmp.Or(cleared, err)
		}
	}
	if err != nil {
		return err
	}
	if f.size <= 0 {
		r.progress(Progress{f.name, t.done, t.done})
	}
	return atomicfile.Commit(file, blob)
}

var errDamaged = errors.New("the file arrived damaged; try again, and check any proxy or mirror")

// A transfer appends to a blob that is incomplete.
type transfer struct {
	remoteFile
	repo *Repo
	file *os.File
	done int64
}

func (t *transfer) restart() error {
	t.done = 0
	return t.file.Truncate(0)
}

// complete receives the rest of the file, over as many connections as it takes.
func (t *transfer) complete(ctx context.Context) error {
	for tries, furthest := 1, t.done; t.size < 0 || t.done < t.size; tries++ {
		err := t.receive(ctx)
		if t.done > furthest {
			tries, furthest = 0, t.done
		}
		if again, err := t.repo.client.backOff(ctx, tries, err); !again {
			return err
		}
	}
	return nil
}

// receive makes one request.
func (t *transfer) receive(ctx context.Context) error {
	c := t.repo.client
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(c.stallTimeout, func() {
		cancel(fmt.Errorf("no data for %v, the HF_HUB_DOWNLOAD_TIMEOUT", c.stallTimeout))
	})
	defer watchdog.Stop()

	resp, err := c.do(ctx, http.MethodGet, c.address(t.repo.name, t.commit, t.name), t.done)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	switch resp.StatusCode {
	case http.StatusOK: // the whole file, whatever was asked for
		if err := t.restart(); err != nil {
			return err
		}
	case http.StatusPartialContent, http.StatusRequestedRangeNotSatisfiable:
		if !strings.HasPrefix(resp.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", t.done)) {
			return fmt.Errorf("%w (the server did not resume at byte %d)", errDamaged, t.done)
		}
	default:
		return c.refusal(resp)
	}

	buffer := make([]byte, 256<<10)
	for {
		watchdog.Reset(c.stallTimeout)
		n, readErr := resp.Body.Read(buffer)
		watchdog.Stop()
		if err := t.write(buffer[:n]); err != nil || errors.Is(readErr, io.EOF) {
			return err
		}
		if readErr != nil {
			return &networkError{c.endpoint.Host, readErr}
		}
	}
}

func (t *transfer) write(data []byte) error {
	if t.size >= 0 && t.done+int64(len(data)) > t.size {
		return fmt.Errorf("%w (it has more than the %d bytes stated)", errDamaged, t.size)
	}
	n, err := t.file.WriteAt(data, t.done)
	if n > 0 {
		t.done += int64(n)
		t.repo.progress(Progress{t.name, t.done, t.size})
	}
	return err
}

// verify checks the size and the hash. The hub's ETag is the SHA-256 of a large
// file, and Git's object id for a small one. A mirror's may be neither.
func (t *transfer) verify() error {
	if t.size >= 0 && t.done != t.size {
		return fmt.Errorf("%w (it has %d bytes, not %d)", errDamaged, t.done, t.size)
	}
	var h hash.Hash
	switch sum, err := hex.DecodeString(t.etag); {
	case err == nil && len(sum) == sha256.Size:
		h = sha256.New()
	case err == nil && len(sum) == sha1.Size:
		h = sha1.New()
		fmt.Fprintf(h, "blob %d\x00", t.done)
	default:
		return nil
	}
	if _, err := io.Copy(h, io.NewSectionReader(t.file, 0, t.done)); err != nil {
		return err
	}
	if got := hex.EncodeToString(h.Sum(nil)); !strings.EqualFold(got, t.etag) {
		return fmt.Errorf("%w (its hash is %s, not %s)", errDamaged, got, t.etag)
	}
	return nil
}
