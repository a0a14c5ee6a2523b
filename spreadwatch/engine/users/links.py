"""The reply graph: a post links its author to the thread's author, and to its parent's."""

from spreadwatch.core.jit import Record, jit_inline, jit_no_alloc
from spreadwatch.engine.state import EngineState
from spreadwatch.log.schema import NONE, PostKind
from spreadwatch.model.gcn import MAX_NEIGHBOURS
from spreadwatch.model.user_features.updates import observe_counts


@jit_inline
def link_post(state: EngineState, row_index: int, row: Record) -> None:
    """Link the author of the post in `row` to the authors of its thread and of its parent.

    For a root post, link the authors of the thread's earlier replies to its author instead.
    """
    thread = state.threads[row.thread]
    if row.kind == PostKind.THREAD_START:
        thread.has_root_post = True
        reply_row = state.posts[row_index].previous_post_row
        while reply_row != NONE:  # replies that arrived before the root post
            reply = state.posts[reply_row]
            if reply.parent_user != row.user:
                _add_link(state, reply.user, row.user)
            reply_row = reply.previous_post_row
        return
    if thread.has_root_post:
        _add_link(state, row.user, thread.author)
    if row.parent_user != NONE:
        link_parent(state, row_index, row.parent_user)
    elif row.parent_row != NONE:
        link_parent(state, row_index, state.posts[row.parent_row].user)


@jit_no_alloc
def link_parent(state: EngineState, row_index: int, parent_user: int) -> None:
    """Set `parent_user` of the post in row `row_index`, and link its author to that user.

    No link is added if `parent_user` is the thread's author, to whom `link_post` links it.
    """
    post = state.posts[row_index]
    thread = state.threads[post.thread]
    post.parent_user = parent_user
    if not (thread.has_root_post and thread.author == parent_user):
        _add_link(state, post.user, parent_user)


@jit_inline
def _add_link(state: EngineState, replier: int, target: int) -> None:
    """Add a link from user `replier` to user `target`, unless they are the same user."""
    if replier == target:
        return
    totals = state.totals[0]
    link = state.links[totals.replies_received]
    link[0], link[1] = replier, target
    totals.replies_received += 1
    for side in range(2):
        user = state.users[link[side]]
        user.recent_neighbours[user.link_count % MAX_NEIGHBOURS] = link[1 - side]
        user.link_count += 1
    state.users[target].received_reply_count += 1
    observe_counts(state.users[target], state.user_features[target])
