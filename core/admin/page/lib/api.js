// Requests to the instance. What they throw is worded for the operator.

const base = location.origin + location.pathname.replace(/\/?$/, "/");

async function api(name, method = "GET", body) {
  const seconds = method === "GET" ? 5 : 15;
  const unsure = method === "GET" ? "" : " Check whether it was done before you try again.";
  let response, text;
  try {
    response = await fetch(base + name, {
      method, body: body && JSON.stringify(body), headers: body && {"Content-Type": "application/json"},
      redirect: "manual", signal: AbortSignal.timeout(seconds * 1000),
    });
    text = await response.text();
  } catch (error) {
    throw new Error((error.name === "TimeoutError" ? `The instance didn't answer within ${seconds} s.` : "The instance can't be reached.") + unsure);
  }
  const reply = parsed(text);
  if (response.type === "opaqueredirect" || response.status === 401 || reply?.error === "not authorised") {
    throw new Error("You are no longer signed in. Reload the page to sign in.");
  }
  if (reply === undefined || !response.ok && typeof reply?.error !== "string") {
    throw new Error(`Something in front of the instance, such as a proxy, answered in its place with status ${response.status}.${unsure}`);
  }
  if (!response.ok) throw new Error(sentence(reply.error));
  return reply;
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

// poll never overlaps its requests, and rests while nobody can see the page.
async function poll(seconds, load) {
  for (;;) {
    await load().catch(reportError);
    await new Promise(resolve => setTimeout(resolve, seconds * 1000));
    if (document.hidden) await new Promise(resolve => document.addEventListener("visibilitychange", resolve, {once: true}));
  }
}
