// Which of a claim's threads are ticked, and the order in which they are listed. Both are kept in the
// drafts, and change only when the person acts.
import { RULING_LABELS, getCurrentRuling } from "./decisions.js";
import { getDraft, setDraft } from "./drafts.js";

// Return the label of the group of `thread`. The person can tick a whole group at once.
export function getGroupLabel(thread, hasVerdicts) {
  if (thread.denial) return "Denials";
  if (thread.left_out) return "Left out";
  return RULING_LABELS[getCurrentRuling(thread)] ?? (hasVerdicts ? "New" : "Unjudged");
}

// Return the threads to tick at first: those that arrived since the last verdict or, to allow a
// correction if there is none, those that it covered. A thread that was left out stays out.
function findDefaultThreads(threads, lastVerdict) {
  const newThreads = threads.filter((thread) => !thread.denial && !thread.left_out && !getCurrentRuling(thread));
  return newThreads.length ? newThreads : threads.filter((thread) => lastVerdict && thread.verdicts.at(-1) === lastVerdict);
}

// Return the selection of the claim `subject`. Its draft has the listed ids in order, the ids that are
// ticked, and those of them that the person has ticked or unticked since their last verdict.
export function openSelection(subject) {
  const key = ["selection", ...subject];
  const getState = () => getDraft(key) ?? { listedIds: [], tickedIds: [], chosenIds: [] };
  const updateState = (changes) => setDraft(key, { ...getState(), ...changes });

  // List `threads`: the ticked first, then the unjudged, and the denials last.
  function sortThreads(threads) {
    const tickedIds = new Set(getState().tickedIds);
    const getRank = (thread) => (tickedIds.has(thread.id) ? 0 : thread.denial ? 3 : getCurrentRuling(thread) ? 2 : 1);
    updateState({ listedIds: threads.toSorted((a, b) => getRank(a) - getRank(b)).map((thread) => thread.id) });
  }

  return {
    get listedIds() { return getState().listedIds; },
    get tickedIds() { return new Set(getState().tickedIds); },
    sortThreads,
    // List all of `threads`, and give the default tick to each on which the person has made no choice.
    reset(threads, lastVerdict) {
      const [chosenIds, defaultIds] = [new Set(getState().chosenIds), new Set(findDefaultThreads(threads, lastVerdict).map(({ id }) => id))];
      updateState({ tickedIds: [...defaultIds.difference(chosenIds).union(this.tickedIds.intersection(chosenIds))] });
      sortThreads(threads);
    },
    setTicked(threads, isTicked) {
      const ids = new Set(threads.map((thread) => thread.id));
      updateState({
        tickedIds: [...(isTicked ? this.tickedIds.union(ids) : this.tickedIds.difference(ids))],
        chosenIds: [...ids.union(new Set(getState().chosenIds))],
      });
    },
    // Keep the ticks for a correction, but let the next `reset` replace them.
    forgetChoices: () => updateState({ chosenIds: [] }),
  };
}
