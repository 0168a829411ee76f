// What is wrong now, and what was earlier.

const calm = {
  healthy: ["Healthy", "This instance shows no sign of a failure."],
  warming: ["Warming up", "The hit rate is low, as it is after a start or after the origin was closed."],
  idle: ["Idle", "No read has reached a cached route of this instance in the last 10 s."],
  closed: ["Closed", "The cache has been closed, and requests pass uncached."],
};

const calmCard = status => el("article", `card finding ${status}`, el("h3", "", calm[status][0]), el("p", "", calm[status][1]));

function episodeItem(e) {
  return keyed(`${e.since} ${e.kind} ${e.route}`,
    el("details", "", el("summary", "", `${date(e.since)} to ${clock(e.until)}: ${e.kind} `, el("code", "", e.route)), findingCard(e)));
}

onState(({status, findings, episodes, time}) => {
  show("#findings", ...findings.length ? findings.map(f => keyed(`${f.kind} ${f.route}`, findingCard(f))) : [calmCard(status)]);
  const earlier = episodes.filter(e => e.until !== time);
  $("#earlier").hidden = earlier.length === 0;
  show("#episodes", ...earlier.map(episodeItem));
});
