// The warm-up, and its report.

function warmStatus({running, ended, error, report: r}) {
  const outcomes = {
    warmed: r.warmed, "already fresh": r.fresh, "not found": r.notFound, uncacheable: r.uncacheable,
    mismatched: r.mismatched, failed: r.failed, malformed: r.malformed,
  };
  const done = Object.values(outcomes).reduce((a, b) => a + b);
  const summary = Object.entries(outcomes).filter(([, n]) => n).map(([name, n]) => `${count(n)} ${name}`).join(", ");
  return [
    running && Object.assign(el("progress"), {max: r.urls, value: done}),
    el("p", "", `${running ? "Warming" : `Ended at ${clock(ended)}`}: ${summary || "none"} of ${count(r.urls)}.`),
    r.evicted && el("p", "urgent", `About ${count(r.evicted)} of them were evicted again, since memory can't hold them all. Warm fewer, or raise Options.MaxMemory.`),
    r.fittingJitter && el("p", "holding", `Up to ${count(r.peakExpiries)} will expire in one second. A Policy.Jitter of ${r.fittingJitter} would fit Origin.Rate.`),
    error && el("p", "urgent", sentence(error)),
    ...r.problems.map(p => el("p", "", `Line ${p.line}: `, el("code", "", p.url), ` ${p.reason}`)),
  ];
}

// A report goes once the next warm-up is asked for, even if that is refused.
let latest = null, dismissed = null;

onState(({warm}) => {
  latest = warm?.started;
  show("#warming", ...warm && (warm.running || latest !== dismissed) ? warmStatus(warm) : []);
  relabel("#warm-toggle", ...warm?.running ? ["stop", "Stop"] : ["start", "Warm"]);
});

handle("#warm", async (fields, what) => {
  if (what === "hot") {
    fields.urls.value = (await api("hot.json")).urls.filter(u => !u.redacted).map(u => u.url).join("\n");
  } else if (what === "stop") {
    await api("warm.json", "DELETE");
  } else if (fields.rate.reportValidity()) {
    dismissed = latest;
    const urls = lines(fields.urls);
    if (!urls.some(Boolean)) throw new Error("The box is empty.");
    await api("warm.json", "POST", {urls, headers: headers(fields.headers), rate: Number(fields.rate.value)});
  }
});
