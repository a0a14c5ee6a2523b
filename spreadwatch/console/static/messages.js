// The floating messages: the outcome of an action, and a fault that lasts.
import { ApiError, ConnectionError } from "./api.js";

const OUTCOME_DURATION_MS = 8000;
const [outcomeMessage, faultMessage] = ["#outcome", "#trouble"].map((selector) => document.querySelector(selector));
let hideOutcomeTimer;

export function showOutcome(message) {
  Object.assign(outcomeMessage, { textContent: message, hidden: false });
  clearTimeout(hideOutcomeTimer);
  hideOutcomeTimer = setTimeout(() => (outcomeMessage.hidden = true), OUTCOME_DURATION_MS);
}

// Return whether `error` means that the server, or a service behind it, is unavailable.
export const isDisconnection = (error) => error instanceof ConnectionError || (error instanceof ApiError && error.status > 500);

// Show `error` until `hideFault` is called. Only a failed request is called a disconnection.
export function showFault(error) {
  const summary = isDisconnection(error) ? "Disconnected" : "The console met an error";
  Object.assign(faultMessage, { hidden: false, textContent: `${summary} (${error.message}). What you see may be out of date. Trying again…` });
}

export const hideFault = () => (faultMessage.hidden = true);
