"""Finds the accounts that a sequence of posts names, and the digests that identify them."""

from collections.abc import Iterable, Iterator, Sequence, Set

from spreadwatch.core.events import Post
from spreadwatch.log.erasure.identity import (
    digest_feed,
    digest_handles,
    digest_post,
    is_placeholder_user,
    make_placeholder_user_id,
)


def get_parent_user_id(post: Post) -> str | None:
    """Return the `parent_user_id` of `post`, or else the placeholder id of its parent's handle."""
    if post.parent_user_id or not post.parent_screen_name:
        return post.parent_user_id
    return make_placeholder_user_id(post.parent_screen_name)


def group_posts_by_user(posts: Iterable[Post], user_ids: Set[str]) -> dict[str, list[Post]]:
    """Return, for each of `user_ids`, those of `posts` that they or whose parent they wrote."""
    posts_by_user = {user_id: list[Post]() for user_id in user_ids}
    for post in posts if user_ids else ():
        for user_id in posts_by_user.keys() & {post.user_id, get_parent_user_id(post)}:
            posts_by_user[user_id].append(post)
    return posts_by_user


def find_named_accounts(posts: Iterable[Post]) -> Iterator[tuple[str, str]]:
    """Yield (user id, handle) for each author, and each parent's author, that has both."""
    for post in posts:
        if post.screen_name:
            yield post.user_id, post.screen_name
        parent_id = post.parent_user_id
        if post.parent_screen_name and parent_id and not is_placeholder_user(parent_id):
            yield parent_id, post.parent_screen_name


def digest_user_handles(user_id: str, posts: Iterable[Post]) -> set[str]:
    """Return the digests of the handles that `posts` give for `user_id`."""
    if is_placeholder_user(user_id):
        return {user_id}
    accounts = find_named_accounts(posts)
    return digest_handles({handle for account_id, handle in accounts if account_id == user_id})


def digest_account(incident: str, user_id: str, posts: Sequence[Post]) -> set[str]:
    """Return the digests of the feed of `incident`, and of the handles and posts of `user_id`."""
    own_posts = (post for post in posts if post.user_id == user_id)
    digests = {digest_post(post.id, post.created_at.timestamp()) for post in own_posts}
    return digests | digest_user_handles(user_id, posts) | {digest_feed(incident)}
