// The look-up of one URL.

handle("#lookup", async fields => {
  const r = await api("lookup.json", "POST", {url: fields.url.value.trim(), headers: headers(fields.headers)});
  const facts = {URL: r.url, Route: r.route, "Keyed by": r.keyedHeaders.join(", "), ...r.cached ? {
    Cached: `in ${r.layer}: status ${r.status}, ${bytes(r.bytes)}`,
    Shared: r.unchecked && "not yet: it answers only the client whose request built it",
    Tags: r.tags.join(", ") || "none that this instance knows of",
    Tables: r.tables.join(", "),
    Stored: date(r.stored),
    "Fresh until": r.pinned ? "it is unpinned" : date(r.freshUntil),
    "Stale until": !r.pinned && r.staleUntil !== r.freshUntil && date(r.staleUntil),
  } : {"Not cached": r.reason}};
  return el("dl", "", ...Object.entries(facts).filter(([, value]) => value).flatMap(([name, value]) => [el("dt", "", name), el("dd", "", value)]));
});
