package onnx

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reprise/reprise/internal/hub"
	"github.com/reprise/reprise/onnx/internal/model"
)

// usualFiles are where a repository has its model, in order of preference.
var usualFiles = []string{"model.onnx", "onnx/model.onnx"}

// find returns the path of a model's file, which it downloads if need be, and the folder of its external data.
func find(ctx context.Context, name string, progress func(hub.Progress)) (string, model.Folder, error) {
	where, wanted := hub.CutTag(name)
	info, err := os.Stat(where)
	switch isFile := err == nil && !info.IsDir(); {
	case isFile && wanted != "":
		return "", nil, fmt.Errorf("%s is one file, so give it without :%s", where, wanted)
	case isFile && !info.Mode().IsRegular():
		return "", nil, errors.New("it is not a regular file")
	case isFile:
		return where, beside(where), nil
	case err != nil && wanted == "" && isModel(where): // a mistyped path is not sent to the hub
		return "", nil, err
	}
	repo, err := hub.Open(where, progress)
	if err != nil {
		return "", nil, err
	}
	inRepo, err := findIn(ctx, repo, wanted)
	if err != nil {
		return "", nil, err
	}
	file, err := repo.File(ctx, inRepo)
	return file, func(data string) (fs.File, error) {
		if _, err := repo.File(ctx, path.Join(path.Dir(inRepo), data)); err != nil {
			return nil, err
		}
		return beside(file)(data)
	}, err
}

func beside(file string) model.Folder {
	dir, _ := filepath.Split(file)
	return model.OnDisk(dir)
}

func isModel(name string) bool { return strings.EqualFold(path.Ext(name), ".onnx") }

// findIn returns the name of a model's file in a repository. It asks for the list of
// files last, since neither a mirror nor another program's cache need have one.
func findIn(ctx context.Context, repo *hub.Repo, wanted string) (name string, err error) {
	likely := usualFiles
	if wanted != "" {
		if !isModel(wanted) {
			wanted += ".onnx"
		}
		likely = []string{wanted, "onnx/" + wanted}
	}
	var failure error
	for _, name := range likely {
		if failure != nil && !repo.Known(name) {
			continue
		}
		if _, err := repo.File(ctx, name); err == nil {
			return name, nil
		} else if failure == nil && !errors.Is(err, hub.ErrAbsent) {
			failure = err
		}
	}
	listed := false
	if failure == nil {
		_, failure = repo.Pick(ctx, func(names []string) ([]string, error) {
			listed = true
			name, err = pick(names, wanted)
			return []string{name}, err
		})
	}
	if failure != nil && !listed && ctx.Err() == nil && !strings.Contains(wanted, "/") {
		return "", fmt.Errorf("%w; a mirror or a cache may need the file's whole path, after a colon", failure)
	}
	return name, failure
}

// pick returns the one model among some files whose path ends in wanted, or the only one if that is empty.
func pick(names []string, wanted string) (string, error) {
	all := slices.DeleteFunc(slices.Sorted(slices.Values(names)), func(name string) bool { return !isModel(name) })
	found := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return wanted != "" && !strings.HasSuffix("/"+name, "/"+wanted) })
	const shown = 20
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(all) == 0:
		return "", errors.New("it has no ONNX file")
	case len(found) == 0:
		return "", fmt.Errorf("it has no %s; its ONNX files include %q", wanted, all[:min(len(all), shown)])
	}
	return "", fmt.Errorf("it has %d such ONNX files; add a colon and the path of one, such as %q", len(found), found[:min(len(found), shown)])
}
