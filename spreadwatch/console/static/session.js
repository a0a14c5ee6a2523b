// Signing in and out, and the name with which decisions are signed.
import { getJson, signIn, signOut } from "./api.js";
import { renderCard } from "./components.js";
import { h } from "./dom.js";
import { clearDrafts } from "./drafts.js";
import { showOutcome } from "./messages.js";

const [nameField, signOutButton, signOutError] = ["#name", "#sign-out", "#sign-out-error"].map((selector) => document.querySelector(selector));
let session; // the last response of /api/session

// Return the reviewer's name. If there is none, say why and return "".
export function requireReviewerName() {
  const name = nameField.value.trim();
  if (name) return name;
  if (session?.user_header) {
    showOutcome(`Not sent: the ${session.user_header} header, which signs each decision, has no name. Open the console through its login proxy.`);
  } else {
    nameField.focus();
    showOutcome("Enter your name first. It is kept with each verdict and review.");
  }
  return "";
}

// Show the sign-out button if there is a session, and the login proxy's user as a read-only name.
// A failure is not reported here, since the poll reports it too.
export const loadSession = () => getJson("session").then((response) => {
  session = response;
  signOutButton.hidden = !session.signed_in;
  if (session.user_header) {
    Object.assign(nameField, { readOnly: true, value: session.user ?? "", placeholder: "No login", title: session.user ?? "" });
  }
}, () => {});

// End the session and discard the drafts. A failure stays on the page until the session has ended.
async function submitSignOut() {
  try {
    await signOut();
  } catch (error) {
    const textContent = `You are still signed in: ${error.message}. Press Sign out again when the server is back.`;
    Object.assign(signOutError, { textContent, hidden: false });
    return;
  }
  signOutError.hidden = true;
  clearDrafts();
  dispatchEvent(new Event("decided"));
}

// Return the sign-in form, which calls `onSignedIn` once the server has accepted the token.
export function renderSignInForm(onSignedIn) {
  const input = h("input", { type: "password", "aria-label": "Access token", required: true, class: "grow" });
  const errorMessage = h("p", { role: "alert" });
  function submitToken(event) {
    event.preventDefault();
    const hint = /["'\u2018\u2019“”]/.test(input.value) ? " It has quotation marks, which may have come with it when it was copied." : "";
    signIn(input.value.trim()).then(onSignedIn, (error) => (errorMessage.textContent = `Not signed in: ${error.message}.${hint}`));
  }
  signOutButton.hidden = signOutError.hidden = true;
  return renderCard("token", "This console needs its access token", null,
    h("form", { class: "row", onsubmit: submitToken }, input, h("button", {}, "Sign in")), errorMessage);
}

nameField.value = localStorage.name ?? "";
nameField.addEventListener("input", () => (localStorage.name = nameField.value));
signOutButton.addEventListener("click", submitSignOut);
// Retry after a failed load, and follow a login proxy, whose user can change while the page is open.
addEventListener("polled", () => (!session || session.user_header) && loadSession());
