// Who is trusted in the open incident. Each poll replaces it, so that any view can mark any account.

let statusesByUserId = new Map();

// Store `statuses`, the response of /api/trust.
export const setTrustStatuses = (statuses) => (statusesByUserId = new Map(statuses.map((status) => [status.user_id, status])));
export const listTrustStatuses = () => [...statusesByUserId.values()];
export const getTrustStatus = (userId) => statusesByUserId.get(userId) ?? { trusted: false, decisions: [] };

// Return whether the user of `status` is trusted once any pending decision has been applied.
export const isTrusted = ({ trusted, decisions }) => (decisions.at(-1)?.waiting ? decisions.at(-1).decision === "trusted" : trusted);
