package admin

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"
)

// A job is work that outlives the request that began it, one run at a time.
type job struct {
	launch func(func(context.Context)) bool

	mu     sync.Mutex
	status *jobStatus // replaced, never changed; nil before the first run
	cancel context.CancelCauseFunc
	done   chan struct{}
}

type jobStatus struct {
	Running bool      `json:"running"`
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended,omitzero"`
	Report  object    `json:"report"`
	Error   string    `json:"error,omitzero"`
}

// start runs work in the background, with first as its report until it calls j.tell.
func (j *job) start(first object, work func(context.Context) error) (any, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.status != nil && j.status.Running {
		return nil, refusal(http.StatusConflict, "one is running already")
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	done := make(chan struct{})
	if !j.launch(func(open context.Context) {
		defer close(done)
		defer cancel(nil)
		defer context.AfterFunc(open, func() { cancel(errClosed) })()
		err := work(ctx)
		j.update(func(s *jobStatus) {
			s.Running, s.Ended = false, time.Now()
			if err != nil {
				s.Error = plain(err.Error())
			}
		})
	}) {
		cancel(errClosed)
		return nil, errClosed
	}
	j.status, j.cancel, j.done = &jobStatus{Running: true, Started: time.Now(), Report: first}, cancel, done
	return j.status, nil
}

func (j *job) tell(report object) { j.update(func(s *jobStatus) { s.Report = report }) }

func (j *job) update(change func(*jobStatus)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.status = new(*j.status)
	change(j.status)
}

func (j *job) current() *jobStatus {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.status
}

// stop ends the run and waits for it. It reports false if there was none.
func (j *job) stop(ctx context.Context) bool {
	j.mu.Lock()
	running, cancel, done := j.status != nil && j.status.Running, j.cancel, j.done
	j.mu.Unlock()
	if running {
		cancel(errors.New("an operator stopped it"))
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
	return running
}

func (j *job) delete(r *http.Request) (any, error) {
	j.stop(r.Context())
	return j.current(), nil
}
