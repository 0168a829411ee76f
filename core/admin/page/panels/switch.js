// The switch and the ramp. All that it shows is the fleet's state, whoever has set that.

function shareStatus(share) {
  if (share === 0) return el("b", "urgent", "The origin is closed.");
  return share < 1 ? el("b", "holding", `The origin is open to ${percent(share)} of clients.`) : el("b", "healthy", "The origin is open to all clients.");
}

function rampProgress({host, self, step, steps, share, target, deadline, waiting}) {
  return [
    Object.assign(el("progress"), {max: steps, value: step}),
    el("p", "", `Ramping: step ${step} of ${steps}, at ${percent(share)} on the way to ${percent(target)}.`),
    el("p", "", `It is waiting for ${waiting}.`),
    el("p", "dim", self ? "This instance runs it" : `Another instance${host && `, on ${host},`} runs it`,
      deadline ? `, and gives up at ${clock(deadline)}.` : ", with no deadline."),
  ];
}

function rampOutcome({ended, error, report}) {
  return [
    el("p", error ? "urgent" : "healthy", `At ${clock(ended)}, ${error ?? "the ramp reached its last step"}.`),
    ...report.steps.filter(s => s.requests || s.calls).map(s => el("p", "",
      `At ${percent(s.share)}: ${count(s.troubled)} of ${count(s.calls)} origin calls met trouble, and the hit rate was ${percent(s.hitRate)}.`)),
  ];
}

// The box has the share too, except while the operator is writing another.
const form = $("#switch"), box = form.elements.share;
let draft = false;
box.oninput = () => { draft = true; };
form.addEventListener("submit", () => { draft = false; });

let known = null;

onState(({fleet: {share, ramp}, ramp: job}) => {
  if (share !== known && !form.contains(document.activeElement)) draft = false;
  known = share;
  const text = String(Number((100 * share).toFixed(4)));
  if (!draft && box.value !== text) box.value = text;

  const explainsShare = job?.ended && Math.abs(job.report.share - share) < 1e-5;
  show("#share", shareStatus(share));
  show("#ramp", ...ramp ? rampProgress(ramp) : explainsShare ? rampOutcome(job) : []);
  relabel("#ramp-toggle", ...ramp || job?.running ? ["stop", "Stop the ramp"] : ["ramp", "Ramp from 1%"]);
});

handle("#switch", async (fields, what) => {
  const field = {set: fields.share, ramp: fields.hold}[what];
  if (field && !field.reportValidity()) return;
  const share = {close: 0, ramp: 0.01, set: fields.share.value / 100}[what];
  if (share < 1 && !confirm(`Turn away the misses of ${percent(1 - share)} of clients, on ${whom()}?`)) return;
  if (what === "stop") await api("ramp.json", "DELETE");
  else if (what === "ramp") await api("ramp.json", "POST", {holdSeconds: Number(fields.hold.value)});
  else await api("share.json", "POST", {share});
});

// Enter would press the form's first button, which sets the share.
form.elements.hold.onkeydown = event => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  if ($("#ramp-toggle").value === "ramp") form.requestSubmit($("#ramp-toggle"));
};
