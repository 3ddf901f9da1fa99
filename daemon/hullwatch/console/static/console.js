// Every page is rendered on the server and works without this script. It adds keys and dialogs, and keeps pages current.
//
// No key decides anything. A key opens a question, which takes no answer until it has been on screen for a moment.
// Keys that follow one another like a word, or that come while a question is open, are text for the search box.

const POLL_MILLISECONDS = 2000;
const READING_MILLISECONDS = 350;
const WORD_MILLISECONDS = 800; // The longest pause between two letters of a word.
const MOVES = /^[jk[\]]*$/;
const STEPS = /^[jks[\]]*$/; // Moves and ticks, which may follow one another at any speed.

const page = document.getElementById("page");
const dialog = document.querySelector("dialog");
const trouble = document.getElementById("trouble");
const searchBox = () => page.querySelector("#search input");

let tasks = Promise.resolve();
let pending = 0;
let showings = 0;
let typed = "";
let typedAt = 0;
let ticks = []; // The boxes that the keys in `typed` have changed.
let interruptions = 0; // A question that was asked for before the last of these is not shown.

// One thing at a time, so that a quick `j c` asks about the incident that `j` opened.
function inTurn(task) {
  const asked = interruptions;
  pending += 1;
  tasks = tasks.then(() => task(() => asked === interruptions)).catch(reportError).finally(() => (pending -= 1));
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

// `answer` is the page at an address, or the page that gives `failure`, the reason why there is none.
async function fetched(url, options) {
  try {
    const response = await fetch(url, options);
    const answer = new DOMParser().parseFromString(await response.text(), "text/html");
    if (response.ok) return { answer, url: response.url };
    return { answer, failure: answer.getElementById("message")?.textContent ?? response.statusText };
  } catch {
    return { failure: "The console does not answer. Is `hullwatch console` still running?" };
  }
}

// `remember` is how the address enters the history. Stepping through a page's rows leaves one entry.
async function go(wanted, url, { options, remember = "pushState" } = {}) {
  const { answer, failure, url: reached } = await fetched(url, options);
  if (failure) {
    (dialog.open ? dialog.querySelector(".error") : trouble).textContent = failure;
    dialog.querySelector("#agree")?.removeAttribute("disabled");
    return options && poll();
  }
  trouble.textContent = "";
  const question = answer.getElementById("question");
  if (question) return wanted() && ask(question);
  dialog.close();
  const pageOf = (address) => new URL(address).searchParams.get("page");
  if (remember === "replaceState" && pageOf(reached) !== pageOf(location)) remember = "pushState";
  if (remember && reached !== location.href) history[remember](null, "", reached);
  show(answer, { keepTicks: !options, keepSearch: !wanted() });
}

function show(answer, { keepTicks, keepSearch }) {
  showings += 1;
  patch(page, answer.getElementById("page"));
  document.title = answer.title;
  for (const form of page.querySelectorAll("form")) {
    if (!(form.id === "ticked" && keepTicks) && !(form.id === "search" && keepSearch)) form.reset();
  }
  page.querySelectorAll("#detail, .sheet").forEach((pane) => pane.scrollTo(0, 0));
  scrollTo(0, 0);
  if (!keepSearch) document.activeElement.blur();
  page.querySelector("#list [aria-current]")?.scrollIntoView({ block: "nearest" });
}

function ask(question) {
  const agree = question.querySelector("#agree");
  agree.disabled = true;
  dialog.replaceChildren(question);
  dialog.showModal();
  const field = question.querySelector("[autofocus]");
  (field ?? dialog).focus();
  setTimeout(() => {
    agree.disabled = false;
    if (document.activeElement === dialog) agree.focus({ preventScroll: true });
  }, READING_MILLISECONDS);
}

// Rows hold still while they are read. Only what is marked live changes, and a button offers the rest.
async function poll() {
  const before = showings;
  const { answer, failure } = await fetched(page.dataset.here, { headers: { "X-Poll": "1" } });
  if (before !== showings) return;
  if (failure) return reportFailedPoll(answer?.getElementById("daemon"), failure);
  for (const old of page.querySelectorAll("[data-live]")) {
    const fresh = answer.getElementById(old.id);
    if (fresh) patch(old, fresh);
  }
  const [shown, current] = [page, answer].map((each) => each.querySelector("[data-rows]")?.dataset.rows);
  if (shown === current || shown === undefined) return;
  if (shown || dialog.open || document.activeElement.matches("input, select")) page.querySelector("#changed").hidden = false;
  else inTurn((wanted) => go(wanted, location.href, { remember: null }));
}

// A page that refuses one row still says how the daemon is. Only without that does the failure take its line.
function reportFailedPoll(fresh, failure) {
  const line = page.querySelector("#daemon");
  if (fresh) trouble.textContent = failure;
  patch(line, fresh ?? Object.assign(line.cloneNode(), { className: "down", textContent: failure }));
}

// What a form would send is read at once, because the page may change before its turn comes.
function submission(form, button) {
  const fields = new URLSearchParams(new FormData(form, button));
  const action = form.getAttribute("action");
  if (form.method === "post") return [action, { options: { method: "POST", body: fields } }];
  return [`${action}?${new URLSearchParams([...fields].filter(([, value]) => value))}`];
}

function targetOf(key) {
  const targets = [...page.querySelectorAll(`[data-key="${CSS.escape(key)}"]`)];
  const ticked = page.querySelector("#ticked [name=incident]:checked");
  return targets.find((target) => ticked || !target.closest(".bulk"));
}

function press(wanted, key) {
  const target = targetOf(key);
  if (target?.href) return go(wanted, target.href, { remember: "jk".includes(key) ? "replaceState" : "pushState" });
  if (target?.type === "submit" && target.form) return go(wanted, ...submission(target.form, target));
  if (target?.type === "checkbox") {
    if (!wanted()) return;
    ticks.push(target.value);
  }
  return target?.click();
}

function interrupt() {
  interruptions += 1;
  typed = "";
  dialog.close();
}

function search(text) {
  interrupt();
  for (const id of text ? ticks.splice(0) : []) page.querySelector(`#ticked [value="${CSS.escape(id)}"]`)?.click();
  searchBox().focus();
  searchBox().value = text;
}

document.addEventListener("keydown", (event) => {
  const inField = event.target.matches("input:not([type=checkbox], [type=radio]), select");
  if (event.key === "Escape") {
    trouble.textContent = "";
    if (inField) event.target.blur();
    return interrupt();
  }
  if (event.key === "Enter" && event.repeat) return event.preventDefault();
  // A question opens on its last button. The first Tab leads to what is most often changed.
  const first = event.key === "Tab" && !event.shiftKey && event.target.matches("#agree, dialog") && dialog.querySelector("[data-first]");
  if (first) {
    event.preventDefault();
    first.removeAttribute("data-first");
    first.focus();
    return first.select();
  }
  const chord = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
  if (inField || chord || event.key.length !== 1) return;
  const inWord = dialog.open || event.timeStamp - typedAt < WORD_MILLISECONDS;
  // The space bar ticks and scrolls, unless it is part of what is being typed. It never agrees.
  const isText = event.target.id === "agree" || (typed && event.timeStamp - typedAt < WORD_MILLISECONDS);
  if (event.key === " " && !isText) return;
  event.preventDefault();
  if (event.repeat && (pending || !MOVES.test(event.key))) return;
  const before = inWord || pending ? typed : "";
  [typed, typedAt] = [before + event.key, event.timeStamp];
  if (!before) ticks = [];
  // After a tick, a key that leaves the list is more likely part of a word, such as "ssh" or "smb".
  if (!dialog.open && (MOVES.test(before) || (STEPS.test(before) && /[jks[\]cd/]/.test(event.key)))) {
    if (event.key === "/") return search("");
    if (MOVES.test(event.key) || targetOf(event.key)) return inTurn((wanted) => press(wanted, event.key));
  }
  search(typed);
});

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href]:not([download])");
  if (event.detail) typed = "";
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (link.id === "cancel" && dialog.open) return interrupt();
  const url = link.href;
  inTurn((wanted) => go(wanted, url));
});

// Where the browser refuses, as over plain HTTP from another machine, the ticket is left selected.
page.addEventListener("click", async ({ target }) => {
  if (target.id !== "copy") return;
  const text = page.querySelector("#ticket pre");
  try {
    await navigator.clipboard.writeText(text.textContent);
    target.textContent = "Copied";
  } catch {
    text.parentElement.open = true;
    text.scrollIntoView();
    getSelection().selectAllChildren(text);
  }
});

document.addEventListener("submit", (event) => {
  event.preventDefault();
  const request = submission(event.target, event.submitter);
  typed = "";
  event.target.querySelector("#agree")?.setAttribute("disabled", "");
  inTurn((wanted) => go(wanted, ...request));
});

// An answer that lacks a tick ends the word too, so that the space bar can set the tick.
document.addEventListener("invalid", () => (typed = ""), { capture: true });

page.addEventListener("change", ({ target }) => {
  if (target.id === "all") target.form.querySelectorAll("[name=incident]").forEach((box) => (box.checked = target.checked));
  if (target.matches("#filters select")) target.form.requestSubmit();
});

addEventListener("popstate", () => {
  interrupt();
  inTurn((wanted) => go(wanted, location.href, { remember: null }));
});

document.addEventListener("visibilitychange", () => document.hidden || poll());
(async () => {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
    if (!pending && !document.hidden) await poll().catch(reportError);
  }
})();
