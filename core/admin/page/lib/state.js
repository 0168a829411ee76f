// The instance's state.json, which panels follow.

const followers = [];
const onState = follow => followers.push(follow);

let asked = 0, answered = 0;

async function loadState() {
  const turn = ++asked;
  const state = await api("state.json").catch(error => error);
  if (turn < answered) return; // an action has fetched a later one
  answered = turn;
  const failed = state instanceof Error, status = failed ? "offline" : state.status;
  document.title = `${status} · seawall`;
  $("#status").className = `pill ${status}`;
  show("#status", status);
  $("#offline").hidden = !failed;
  if (failed) return show("#offline", `${state.message} The figures below are old.`);
  show("#updated", `as of ${clock(state.time)}`);
  for (const follow of followers) follow(state);
}
