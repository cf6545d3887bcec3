package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A client speaks the hub's protocol.
type client struct {
	settings
	sleep func(context.Context, time.Duration) error // waits between tries
}

// RoundTrip adds the token to each request for the endpoint itself. Left to
// net/http, it would follow a redirect to a subdomain or to another port.
func (c *client) RoundTrip(req *http.Request) (*http.Response, error) {
	if c.token != "" && req.URL.Scheme == c.endpoint.Scheme && req.URL.Host == c.endpoint.Host {
		req = req.Clone(req.Context())
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	return http.DefaultTransport.RoundTrip(req)
}

// do sends a request for the part of a file from an offset on.
func (c *client) do(ctx context.Context, method, address string, offset int64) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("User-Agent", "reprise")
	req.Header.Set("Accept-Encoding", "identity") // so that sizes and offsets are the file's
	if offset > 0 {
		req.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	resp, err := (&http.Client{Transport: c, CheckRedirect: checkRedirect}).Do(req)
	if err != nil {
		// The outer error quotes the address, which after a redirect holds a signature.
		return nil, &networkError{c.endpoint.Host, cmp.Or(errors.Unwrap(err), err)}
	}
	return resp, nil
}

// checkRedirect stops a HEAD at the redirect that describes a large file, since
// the store that it points to knows nothing of commits.
func checkRedirect(req *http.Request, via []*http.Request) error {
	switch {
	case req.Method == http.MethodHead && req.Response.Header.Get("X-Linked-Size") != "":
		return http.ErrUseLastResponse
	case req.URL.Scheme != "https" && via[len(via)-1].URL.Scheme == "https" && req.Method == http.MethodHead:
		// The answer has the hash that the download is checked against.
		return errors.New("it redirects from HTTPS to plain HTTP")
	case len(via) >= 10:
		return errors.New("too many redirects")
	}
	return nil
}

func (c *client) address(model, revision, name string) string {
	parts := strings.Split(name, "/")
	for i, part := range parts {
		parts[i] = url.PathEscape(part)
	}
	return fmt.Sprintf("%s/%s/resolve/%s/%s", c.endpoint, model, url.PathEscape(revision), strings.Join(parts, "/"))
}

// A remoteFile is what the hub says of a file. The commit and the etag become
// paths, so they are set only if they are well formed.
type remoteFile struct {
	name, commit, etag string
	size               int64 // -1 if not stated
}

var safeETag = regexp.MustCompile(`^[0-9A-Za-z][\w-]{0,127}$`)

// stat describes a file. The commit may be known even if there is an error.
func (c *client) stat(ctx context.Context, model, revision, name string) (remoteFile, error) {
	return persist(ctx, c, func() (remoteFile, error) { return c.head(ctx, model, revision, name) })
}

// persist asks for some metadata until it comes, or is unlikely to.
func persist[T any](ctx context.Context, c *client, ask func() (T, error)) (T, error) {
	for tries := 1; ; tries++ {
		result, err := ask()
		var answer *statusError
		if tries >= maxUnanswered && !errors.As(err, &answer) {
			return result, err
		}
		if again, err := c.backOff(ctx, tries, err); !again {
			return result, err
		}
	}
}

func (c *client) withStatTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, c.statTimeout, fmt.Errorf("no answer in %v, the HF_HUB_ETAG_TIMEOUT", c.statTimeout))
}

func (c *client) head(ctx context.Context, model, revision, name string) (remoteFile, error) {
	ctx, cancel := c.withStatTimeout(ctx)
	defer cancel()
	resp, err := c.do(ctx, http.MethodHead, c.address(model, revision, name), 0)
	if err != nil {
		return remoteFile{}, err
	}
	defer resp.Body.Close()

	file := remoteFile{name: name, commit: commitHash.FindString(header(resp, "X-Repo-Commit")), size: -1}
	if resp.StatusCode >= http.StatusBadRequest {
		return file, c.refusal(resp)
	}
	etag := cmp.Or(header(resp, "X-Linked-Etag"), resp.Header.Get("ETag"))
	file.etag = safeETag.FindString(strings.Trim(strings.TrimPrefix(etag, "W/"), `"`))
	if file.commit == "" || file.etag == "" {
		return file, fmt.Errorf("%s gave no valid commit and ETag for %s, so it is not a model hub: check HF_ENDPOINT and any proxy",
			c.endpoint.Host, name)
	}
	if size, err := strconv.ParseInt(resp.Header.Get("X-Linked-Size"), 10, 64); err == nil && size >= 0 {
		file.size = size
	} else if resp.StatusCode == http.StatusOK {
		file.size = resp.ContentLength
	}
	return file, nil
}

// header returns a header of the response, or of the latest redirect that had it.
func header(resp *http.Response, name string) string {
	for ; resp != nil; resp = resp.Request.Response {
		if value := resp.Header.Get(name); value != "" {
			return value
		}
	}
	return ""
}
