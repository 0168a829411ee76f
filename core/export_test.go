package core

// Suspend stands for a pause of the process, which simulated time doesn't have.
// The cache hears nothing of its fleet until resume is called.
func (c *Cache) Suspend() (resume func()) { return c.fleet.Pulse().Suspend() }
