// How often hits were right, by the checks against the origin.

function auditRow(a) {
  const share = (n, tone = "") => el("td", n ? tone : "dim", a.checks ? `${percent(n / a.checks)} (${count(n)})` : "–");
  const checks = a.checks + a.inconclusive ? el("td", "", count(a.checks)) : el("td", "holding", "Not audited");
  return el("tr", "", el("td", "", el("code", "", a.route)), checks,
    share(a.same), share(a.varies), share(a.outdated), share(a.missed, "urgent"), share(a.perClient, "urgent"),
    el("td", "dim", count(a.inconclusive)), el("td", "dim", count(a.skipped)));
}

onState(({audits}) => {
  $("#audits-none").hidden = audits.length > 0;
  $("#audits-table").hidden = audits.length === 0;
  $("#audits-skipped").hidden = !audits.some(a => a.skipped);
  show("#audits", ...audits.map(a => keyed(a.route, auditRow(a))));
});
