// Keeps the page fresh, sends its forms, and writes its times. All markup comes from the server, escaped.

const $ = (selector, root = document) => root.querySelector(selector);
const SETTLE_MS = 500;

let clockOffset = 0; // the store's clock less this device's
let timer;
let latest = 0;

// Times

function span(seconds) {
  if (seconds < 60) return `${Math.floor(seconds)} s`;
  if (seconds < 5400) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} d`;
}

const TIMES = {
  ago: (_, ahead) => (ahead > -10 ? "just now" : `${span(-ahead)} ago`),
  countdown(_, ahead) {
    if (ahead < 1) return "any moment now";
    return ahead >= 60 && ahead < 600 ? `in ${span(ahead)} ${span(ahead % 60)}` : `in ${span(ahead)}`;
  },
  clock: (at) => at.toLocaleTimeString([], { hourCycle: "h23" }),
  date: (at) => at.toLocaleString([], { dateStyle: "medium", timeStyle: "short" }),
};

function writeTimes(root = document) {
  for (const element of root.querySelectorAll("time[data-as]")) {
    const at = new Date(element.dateTime);
    const text = TIMES[element.dataset.as](at, (at - Date.now() - clockOffset) / 1000);
    if (element.textContent !== text) element.textContent = text;
    element.title ||= at.toLocaleString();
  }
}

// Live updates

function identity(node) {
  const names = node.nodeName === "BUTTON" ? ["name", "value"] : ["id", "name"];
  return [node.nodeName, ...names.map((name) => node.getAttribute?.(name))].join();
}

// Changes only what differs, so that focus, selection and typed text stay. A node with an id is never
// reused for another, so a focused button cannot come to stand for a different decision.
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute("data-keep")) return;
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const spare = Map.groupBy(old.childNodes, identity);
  const pairs = [...fresh.childNodes].map((child) => [spare.get(identity(child))?.shift(), child]);
  for (const gone of [...spare.values()].flat()) gone.remove();
  pairs.forEach(([kept, child], place) => {
    if (kept) morph(kept, child);
    const node = kept ?? child;
    if (old.childNodes[place] !== node) old.insertBefore(node, old.childNodes[place] ?? null);
  });
}

function show(page) {
  const places = new Map([...document.querySelectorAll(".decision")].map((card) => [card.id, card.offsetTop]));
  const following = $("#talk") && scrollY + innerHeight > document.documentElement.scrollHeight - 80;
  const focused = document.activeElement;
  clockOffset = $("#live", page).dataset.now * 1000 - Date.now();
  writeTimes(page);
  document.title = page.title;
  morph($("#live"), $("#live", page));
  if (!focused.isConnected) ($("#composer textarea") ?? $("#main")).focus({ preventScroll: true });
  if (following) scrollTo(0, document.documentElement.scrollHeight);
  // A card that has just moved under the pointer must not take a click that was meant for another.
  for (const card of document.querySelectorAll(".decision")) {
    if (places.get(card.id) !== card.offsetTop) card.animate({ pointerEvents: ["none", "none"] }, SETTLE_MS);
  }
}

async function load(address) {
  const response = await fetch(address, { signal: AbortSignal.timeout(15000) }).catch(() => null);
  if (response?.redirected) location.reload(); // the session has ended
  const page = new DOMParser().parseFromString((await response?.text().catch(() => "")) ?? "", "text/html");
  const loaded = $("#live", page) !== null;
  if ($("#stale")) {
    const cause = $("#down", page) ? "The store is not available." : "The gateway does not answer.";
    $("#stale").textContent = loaded ? "" : `${cause} This page shows what was last seen.`;
    $("#stale").hidden = loaded;
  }
  return loaded ? page : null;
}

async function refresh() {
  clearTimeout(timer);
  const turn = ++latest;
  const page = document.hidden ? null : await load(location.href);
  if (turn !== latest) return;
  if (page && $("#down")) return location.reload();
  if (page) show(page);
  refreshLater();
}

function refreshLater() {
  const every = $("#down") ? 2000 : Number($("#live")?.dataset.every);
  if (every) timer = setTimeout(refresh, every);
}

// A search reads a stretch of the store at a time, so follow it until there is a page of results.
async function finishSearch() {
  const rows = $("#rows");
  while ($("[data-unfinished]") && rows.children.length < rows.dataset.size) {
    $("[data-unfinished]").textContent = "Searching older requests…";
    const page = await load($("[data-unfinished]").href);
    if (!page) return;
    writeTimes(page);
    rows.append(...$("#rows", page).children);
    $("#end").replaceWith($("#end", page));
    if (rows.children.length) $("#end .empty")?.remove();
  }
}

// Forms

function toast(text, failed) {
  const element = $("#toast");
  element.textContent = text.charAt(0).toUpperCase() + text.slice(1);
  element.className = failed ? "bad" : "";
  clearTimeout(toast.timer);
  toast.timer = setTimeout(() => (element.textContent = ""), failed ? 10000 : 4000);
}

const sending = new WeakSet();

async function send(form, button) {
  const question = button?.dataset.confirm;
  if (sending.has(form) || (question && !confirm(question))) return;
  sending.add(form);
  const body = new URLSearchParams(new FormData(form, button));
  const message = $("[name=message]", form);
  if (message) message.value = "";
  try {
    const response = await fetch(form.getAttribute("action"), { method: "POST", body });
    toast((await response.json()).detail, !response.ok);
    if (response.ok) $("[data-keep]", form)?.setAttribute("value", crypto.getRandomValues(new Uint32Array(3)).join("-"));
    else if (message) message.value = body.get("message") + message.value;
  } catch {
    toast("The gateway did not answer, so this may not have been done.", true);
    if (message) message.value = body.get("message") + message.value;
  }
  sending.delete(form);
  if (message) scrollTo(0, document.documentElement.scrollHeight);
  await refresh();
}

document.addEventListener("submit", (event) => {
  if (!$("#live") || event.target.method !== "post") return;
  event.preventDefault();
  send(event.target, event.submitter);
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("#filters select")) target.form.requestSubmit();
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (key === "Enter" && target.matches("#composer textarea") && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    target.form.requestSubmit();
  } else if (key === "/" && !target.matches("input, textarea, select") && $("[type=search]")) {
    event.preventDefault();
    $("[type=search]").select();
  }
});

document.addEventListener("visibilitychange", () => Number($("#live")?.dataset.every) && refresh());

if ($("#live")) clockOffset = $("#live").dataset.now * 1000 - Date.now();
if ($("#talk")) scrollTo(0, document.documentElement.scrollHeight);
const here = $(".side [aria-current]");
here?.parentNode.scrollTo(here.offsetLeft - innerWidth / 3, 0);
writeTimes();
setInterval(writeTimes, 1000);
refreshLater();
finishSearch();
