package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

func (r *Report) read(name string) error {
	data, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	var read Report
	if err := json.Unmarshal(data, &read); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if len(read.Drills) == 0 || slices.ContainsFunc(read.Drills, func(t *Table) bool {
		return t == nil || len(t.Rows) == 0 || slices.Contains(t.Rows, nil)
	}) {
		return fmt.Errorf("%s is not a report of drills", name)
	}
	*r = read
	return nil
}

func (r *Report) write(folder string) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	var text bytes.Buffer
	r.print(&text)
	err = errors.Join(
		os.WriteFile(filepath.Join(folder, "results.json"), data, 0o644),
		os.WriteFile(filepath.Join(folder, "results.txt"), text.Bytes(), 0o644))
	caption := fmt.Sprintf("The %s set on %s with %s.", r.Set, r.Machine, r.Redis)
	for name, panels := range r.charts() {
		err = errors.Join(err, save(filepath.Join(folder, name), panels, caption))
	}
	if abs, _ := filepath.Abs(folder); err == nil {
		fmt.Println("Tables, charts and JSON are in", abs)
	}
	return err
}
