// What the forms have in common.

// handle gives act the form's fields and the button's value, and shows what it returns or throws.
function handle(selector, act) {
  const form = $(selector), output = form.querySelector("output");
  form.onsubmit = async event => {
    event.preventDefault();
    const button = event.submitter;
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true"; // a button that is really disabled loses the focus
    const result = await act(form.elements, button.value).catch(error => el("span", "urgent", error.message));
    output.replaceChildren(result ?? "");
    button.ariaDisabled = null;
    await loadState();
  };
}

// relabel turns a button from starting something to stopping it, or back. Swapping two would lose the focus.
function relabel(selector, value, text) {
  $(selector).value = value;
  show(selector, text);
}

// lines has the blank ones too, so that the instance numbers them as the box does.
const lines = field => field.value.split("\n").map(line => line.trim());

function headers(field) {
  return Object.fromEntries(lines(field).flatMap((line, i) => {
    const [, name, value] = line.match(/^([\w-]+)\s*:\s*(.*)/) ?? [];
    if (line && !name) throw new Error(`Line ${i + 1} of the request headers is not like "Accept-Language: en".`);
    return line ? [[name, value]] : [];
  }));
}

// whom says what an action on the fleet reaches, since another environment may share the namespace by mistake.
const whom = () => `every instance in the namespace ${JSON.stringify($("#namespace").textContent)}`;
