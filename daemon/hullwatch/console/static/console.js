// Every page is rendered on the server and works without this script. It adds the keys, and keeps the page current.

const REFRESH_MILLISECONDS = 2000;
const PASSING = ["held", "decided", "undone", "back", "released"]; // Not for the address bar: a reload starts afresh.

const page = document.getElementById("page");
const trouble = document.getElementById("trouble");
let tasks = Promise.resolve();
let pending = 0;
let troubleIsRefresh = false;
let typedAhead = null; // Between the key that asks for a field and the field's turn, keys are text and not commands.

// One thing at a time, so that a quick `j c` confirms the case that `j` opened.
function inTurn(task) {
  pending += 1;
  tasks = tasks.then(task).catch(reportError).finally(() => (pending -= 1));
}

// Make `old` like `fresh` with the fewest changes, which keeps the focus, the scrolling and whatever is being typed.
function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  freshes.forEach((child, index) => (olds[index] ? patch(olds[index], child) : old.append(child)));
  olds.slice(freshes.length).forEach((child) => child.remove());
}

// The page at an address, or else the reason why there is none.
async function fetched(url, options) {
  try {
    const response = await fetch(url, options);
    const answer = new DOMParser().parseFromString(await response.text(), "text/html");
    return response.ok ? answer : (answer.getElementById("message")?.textContent ?? response.statusText);
  } catch {
    return "The console does not answer. Is `hullwatch console` still running?";
  }
}

function show(answer) {
  answer.getElementById("features")?.toggleAttribute("open", Boolean(page.querySelector("#features[open]")));
  patch(page, answer.getElementById("page"));
  document.title = answer.title;
}

async function go(url, options) {
  const answer = await fetched(url, options);
  troubleIsRefresh = false;
  trouble.textContent = typeof answer === "string" ? answer : "";
  if (typeof answer === "string") return;
  show(answer);
  const address = new URL(page.dataset.here, location);
  PASSING.forEach((name) => address.searchParams.delete(name));
  history[address.pathname === location.pathname ? "replaceState" : "pushState"](null, "", address);
  page.querySelector("#detail").scrollTop = 0;
  page.querySelectorAll("form").forEach((form) => form.reset());
  const open = page.querySelector(".row[aria-current]");
  open ? open.focus({ preventScroll: true }) : document.activeElement.blur();
  open?.scrollIntoView({ block: "nearest" });
}

async function refresh() {
  const answer = await fetched(page.dataset.here);
  if (typeof answer !== "string" && !page.querySelector(":popover-open")) show(answer);
  if (troubleIsRefresh || !trouble.textContent) {
    const message = typeof answer === "string" ? answer : "";
    if (trouble.textContent !== message) trouble.textContent = message;
    troubleIsRefresh = true;
  }
}

// What a form would send is read at once, because the page may change before its turn comes.
function submission(form, button) {
  const fields = new URLSearchParams(new FormData(form, button));
  page.querySelector(":popover-open")?.hidePopover();
  return form.method === "post" ? [form.action, { method: "POST", body: fields }] : [`${form.action}?${fields}`];
}

function press(key) {
  const target = page.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (!target) return;
  if (target.href) return go(target.href);
  return target.form ? go(...submission(target.form, target)) : target.click();
}

function enterField(key) {
  const [field, typed] = [page.querySelector(`input[data-key="${key}"]`), typedAhead];
  typedAhead = null;
  if (!field) return;
  field.focus();
  field.value = typed.filter((each) => each.length === 1).join("");
  if (typed.includes("Enter")) field.form.requestSubmit();
}

document.addEventListener("keydown", (event) => {
  if (typedAhead) {
    event.preventDefault();
    event.key === "Backspace" ? typedAhead.pop() : typedAhead.push(event.key);
    return;
  }
  const typing = event.target.matches("input");
  if (event.key === "Escape") {
    trouble.textContent = "";
    if (typing) (page.querySelector(".row[aria-current]") ?? page.querySelector("#detail")).focus();
    return;
  }
  const chord = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
  const covered = document.querySelector(":popover-open") && event.key !== "?";
  if (typing || chord || covered || !/^[a-z1-9?/[\]]$/.test(event.key)) return;
  event.preventDefault();
  // A key that is held down moves through the list, and never decides.
  if (event.repeat && (pending || !"jk".includes(event.key))) return;
  if ("n/".includes(event.key)) typedAhead = [];
  inTurn(typedAhead ? () => enterField(event.key) : () => press(event.key));
});

page.addEventListener("click", (event) => {
  const link = event.target.closest("a[href]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const url = link.href;
  inTurn(() => go(url));
});

page.addEventListener("submit", (event) => {
  event.preventDefault();
  const request = submission(event.target, event.submitter);
  document.activeElement.blur();
  inTurn(() => go(...request));
});

addEventListener("popstate", () => inTurn(() => go(location.href)));
setInterval(() => pending || document.hidden || inTurn(refresh), REFRESH_MILLISECONDS);
