// What the person has chosen, typed and seen, apart from server data and from any view. It outlasts
// polls, navigation and reloads, and ends with the browser tab.

const STORAGE_KEY = "drafts";
const SAVE_DELAY_MS = 300;
// `JSON.stringify` and `Map` entries keep ids such as "__proto__" as data.
const drafts = new Map(JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? "[]"));
let saveTimer;

// Return the value stored for `key`, an array such as ["note", incident, id], or undefined.
export const getDraft = (key) => drafts.get(JSON.stringify(key));

// Store `value`, which must survive JSON, for `key`, and return it. Undefined removes the key.
export function setDraft(key, value) {
  if (value === undefined) drafts.delete(JSON.stringify(key));
  else drafts.set(JSON.stringify(key), value);
  saveTimer ??= setTimeout(saveDrafts, SAVE_DELAY_MS);
  return value;
}

export function clearDrafts() {
  drafts.clear();
  saveDrafts();
}

function saveDrafts() {
  saveTimer = undefined;
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify([...drafts]));
}

// A subject is ["thread", "user" or "trust", incident, id], and `decisions` are its verdicts, reviews or
// trust decisions, oldest first. The person has seen those that it had when it was first shown, their own,
// and those that they have acknowledged. A poll alone shows them nothing.

const identifyDecision = ({ time, ruling, decision, by }) => JSON.stringify([time.slice(0, 19), ruling ?? decision, by ?? null]);

// Record that the person has seen `decision` on `subject`, and every earlier one. Pass undefined for none.
export const markSeen = (subject, decision) => setDraft(["seen", ...subject], decision ? identifyDecision(decision) : "");

// Return how many of `decisions` the person has seen. The first call for `subject` marks them all.
export function countSeen(subject, decisions) {
  const lastSeen = getDraft(["seen", ...subject]) ?? markSeen(subject, decisions.at(-1));
  return decisions.findLastIndex((decision) => identifyDecision(decision) === lastSeen) + 1;
}

addEventListener("pagehide", saveDrafts);
