package background

import (
	"context"

	"github.com/seawall/seawall/core/internal/admit"
	"github.com/seawall/seawall/core/internal/coalesce"
	"github.com/seawall/seawall/core/internal/store"
)

// AwaitTurn gets background work its key's claim and a ticket. If its role is
// Served or Refused, it has neither.
//
// While it holds the claim, clients may be waiting for the key, so it doesn't
// wait for a ticket. If there is none, it waits without the claim, and tries once more.
func AwaitTurn(ctx context.Context, flights *coalesce.Group, origin *admit.Origin, look *store.Lookup, call admit.Call) (coalesce.Role, *coalesce.Claim, *admit.Ticket) {
	var ticket *admit.Ticket
	for {
		role, claim := flights.Await(ctx, coalesce.Request{Lookup: look, NoWait: ticket != nil})
		if role == coalesce.Served || role == coalesce.Refused {
			if ticket != nil {
				ticket.Refund() // every instance waits to refresh the same keys
			}
			return role, claim, nil
		}
		call.NoWait = true
		if ticket == nil {
			ticket, _ = origin.Admit(ctx, call)
		}
		if ticket != nil {
			return role, claim, ticket
		}
		claim.Release(ctx, coalesce.Result{Found: look.Found})
		call.NoWait = false
		if ticket, _ = origin.Admit(ctx, call); ticket == nil {
			return coalesce.Refused, claim, nil
		}
	}
}
