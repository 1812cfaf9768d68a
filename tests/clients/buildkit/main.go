// Makes one call with BuildKit's cache client, configured by the environment as in a job.
//
//	save KEY                 saves standard input
//	load KEY...              writes the matching entry to standard output
//	read KEY OFFSET:SIZE...  writes these stretches of the entry, through one reader
//	append KEY LINE          adds a line to a mutable entry, as an export updates its index
//
// The exit status is 3 for a miss and 4 for a key that already exists.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	actionscache "github.com/tonistiigi/go-actions-cache"
)

var errMiss = errors.New("cache miss")

func find(cache *actionscache.Cache, keys ...string) (*actionscache.Entry, error) {
	entry, err := cache.Load(context.Background(), keys...)
	if err == nil && entry == nil {
		err = errMiss
	}
	return entry, err
}

func save(cache *actionscache.Cache, arguments []string) error {
	payload, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	return cache.Save(context.Background(), arguments[0], actionscache.NewBlob(payload))
}

func load(cache *actionscache.Cache, keys []string) error {
	entry, err := find(cache, keys...)
	if err != nil {
		return err
	}
	return entry.WriteTo(context.Background(), os.Stdout)
}

func read(cache *actionscache.Cache, arguments []string) error {
	entry, err := find(cache, arguments[0])
	if err != nil {
		return err
	}
	reader := entry.Download(context.Background())
	defer reader.Close()
	for _, stretch := range arguments[1:] {
		var offset, size int64
		if _, err := fmt.Sscanf(stretch, "%d:%d", &offset, &size); err != nil {
			return err
		}
		if _, err := io.Copy(os.Stdout, io.NewSectionReader(reader, offset, size)); err != nil {
			return err
		}
	}
	return nil
}

func appendLine(cache *actionscache.Cache, arguments []string) error {
	update := func(old *actionscache.Entry) (actionscache.Blob, error) {
		var content bytes.Buffer
		if old != nil {
			if err := old.WriteTo(context.Background(), &content); err != nil {
				return nil, err
			}
		}
		fmt.Fprintln(&content, arguments[1])
		return actionscache.NewBlob(content.Bytes()), nil
	}
	// Past this timeout the client overwrites other writers on purpose.
	return cache.SaveMutable(context.Background(), arguments[0], time.Hour, update)
}

var commands = map[string]func(*actionscache.Cache, []string) error{
	"save": save, "load": load, "read": read, "append": appendLine,
}

func main() {
	cache, err := actionscache.TryEnv(actionscache.Opt{})
	if err == nil {
		err = commands[os.Args[1]](cache, os.Args[2:])
	}
	switch {
	case errors.Is(err, errMiss):
		os.Exit(3)
	case errors.Is(err, os.ErrExist):
		os.Exit(4)
	case err != nil:
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
