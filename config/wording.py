"""Everything that replyq itself says in a chat. A channel's `notices` table overrides any line.

`{p}` is what starts a command on the platform: "/" or "!".
"""

from string import Formatter

ENGLISH = {
    "retrying": "{cause} I'll try again in {wait} unless you edit, resend or {p}stop this.",
    "failed": "{cause} I couldn't answer this. Send {p}retry to try again.",
    "budget_spent": "{cause} I gave up after {attempts} attempts. Send {p}retry to try again.",
    "unknown_effect": (
        "I won't repeat this on my own: {action} may have run. "
        "Please check, then send {p}done if it happened, {p}redo if it didn't, or {p}drop to leave it."
    ),
    "edited": "You edited this after I began, so I paused. Send {p}retry to use the new text, or {p}drop.",
    "scope_changed": "My set-up changed after I began, so I paused. Send {p}retry to start anew, or {p}drop.",
    "incomplete_proof": "My record of this is incomplete, so I paused. Send {p}retry to go on, or {p}drop.",
    "stopped": "Stopped.",
    "stopping": "Stopping as soon as {action} has finished.",
    "dropped": "Dropped.",
    "deleted": "The message was deleted, so I stopped.",
    "interrupted": "I'll take this together with your new message.",
    "resubmitted": "I'll answer your newer copy of this.",
    "revoked": "You no longer have access here, so I stopped.",
    "ask_expired": "Nobody answered my question in time, so I stopped.",
    "already_done": "Already done: {actions}.",
    "approval": "May I go ahead with {action}?{details}\n\nSend {p}approve or {p}deny.",
    "admins_only": "Only an admin can decide this.",
    "pairing": "I don't know you yet. Ask my operator to run: `replyq pair accept {code}`",
    "not_bound": "I'm not set up to serve you in this chat.",
    "too_fast": "You're sending too fast: I didn't take this message, and won't take more for up to a minute.",
    "backlog_full": "Too many of your messages are waiting: I didn't take this one, nor any until I catch up.",
    "undelivered": "I have an answer, but the platform wouldn't take it. My operator can see it.",
    "encrypted": "I can't read encrypted messages. Please use a room without encryption.",
    "unreadable_file": "I couldn't read {name}: {why}.",
    "file_too_large": "it is too large",
    "file_refused": "the platform wouldn't give it to me",
    "file_unsupported": "I read only images, text and PDF",
    "file_damaged": "it holds no text that I can read",
    "help": (
        "Send me a message and I'll answer it.\n\n"
        "- {p}status: what I'm working on\n- {p}stop: stop it\n- {p}retry: try a failed message again\n"
        "- {p}new: start a fresh conversation\n- {p}usage: what you've used today\n"
        "- {p}approve, {p}deny: decide on an action\n- {p}done, {p}redo, {p}drop: settle one that may have run"
    ),
    "new": "Starting fresh: I won't look at earlier messages.",
    "usage": "Today (UTC): {input} tokens in, {output} tokens out, about ${cost}.",
    "status_idle": "Nothing is in progress.",
    "status_running": "Working on a message, sent {wait} ago.",
    "status_waiting": "{cause} Next try in {wait}.",
    "status_asking": "Waiting for an answer to my question.",
    "status_held": "Paused until someone decides on request {id}.",
    "status_queued": "Messages in line: {count}.",
    "accepted": "OK.",
    "no_target": "There's nothing to {p}{command} right now.",
    "already_decided": "That has already been decided.",
    "not_yours": "Only the person who asked, or an admin, can do that.",
    "which": "Which one? Send one of these:",
    "button_approve": "Approve",
    "button_deny": "Deny",
    "button_done": "It happened",
    "button_redo": "Run it again",
    "button_retry": "Retry",
    "button_drop": "Drop",
    "second": "1 second",
    "seconds": "{count} seconds",
    "minute": "1 minute",
    "minutes": "{count} minutes",
    "cause_other": "Something went wrong.",
    "cause_model_unavailable": "The model isn't available.",
    "cause_model_rate_limited": "The model is over its rate limit.",
    "cause_model_timeout": "The model didn't answer in time.",
    "cause_model_not_found": "The model that I'm set to use doesn't exist.",
    "cause_model_refused": "The model refused the request.",
    "cause_tool_server_unavailable": "My tools aren't available.",
    "cause_tool_server_lost": "I lost the connection to a tool.",
    "cause_tool_timeout": "A tool didn't answer in time.",
    "cause_model_auth": "The model refused my credentials.",
    "cause_context_too_long": "This is too long for the model.",
    "cause_empty_answer": "The answer came back empty.",
    "cause_filtered": "The model's filter withheld the answer.",
    "cause_download_failed": "I couldn't download the attachment.",
    "cause_agent_start": "The agent couldn't be started.",
    "cause_agent_unreachable": "The agent can't be reached.",
    "cause_agent_error": "The agent broke off.",
    "cause_agent_unauthorized": "The agent's credentials were refused.",
    "cause_agent_refused": "The agent refused this request.",
    "cause_invalid_plan": "I couldn't make a valid plan.",
    "cause_lessons_unavailable": "My memory needs repair by my operator.",
    "cause_worker_died": "I was cut off while working on this.",
    "cause_step_timeout": "A step took too long.",
    "cause_turn_timeout": "This took too long.",
    "cause_spend_cap": "The daily usage limit is reached; it resets at midnight UTC.",
}

CHINESE = {
    "retrying": "{cause}我会在{wait}后重试，除非你编辑、重发这条消息或发送 {p}stop。",
    "failed": "{cause}我没能回答这条消息。发送 {p}retry 可以重试。",
    "budget_spent": "{cause}尝试 {attempts} 次后我放弃了。发送 {p}retry 可以重试。",
    "unknown_effect": (
        "我不会自行重复：{action} 可能已经执行。"
        "请先核实：已执行请发送 {p}done，未执行请发送 {p}redo，放弃请发送 {p}drop。"
    ),
    "edited": "我开始处理后你编辑了消息，所以我暂停了。发送 {p}retry 按新内容处理，或发送 {p}drop 放弃。",
    "scope_changed": "我开始处理后配置变了，所以我暂停了。发送 {p}retry 重新开始，或发送 {p}drop 放弃。",
    "incomplete_proof": "这条消息的记录不完整，所以我暂停了。发送 {p}retry 继续，或发送 {p}drop 放弃。",
    "stopped": "已停止。",
    "stopping": "{action} 结束后立即停止。",
    "dropped": "已放弃。",
    "deleted": "消息已被删除，所以我停止了。",
    "interrupted": "我会把这条和你的新消息一起处理。",
    "resubmitted": "我会回答你重发的那一条。",
    "revoked": "你已没有使用权限，所以我停止了。",
    "ask_expired": "我的问题没有及时得到回答，所以我停止了。",
    "already_done": "已完成：{actions}。",
    "approval": "可以执行 {action} 吗？{details}\n\n请发送 {p}approve 或 {p}deny。",
    "admins_only": "只有管理员可以决定。",
    "pairing": "我还不认识你。请让管理员运行：`replyq pair accept {code}`",
    "not_bound": "我没有被设置为在这个会话中为你服务。",
    "too_fast": "你发送得太快了：这条消息没有被接收，最多一分钟内我也不会接收新消息。",
    "backlog_full": "你排队的消息太多了：这条没有被接收，在我赶上之前也不会接收新消息。",
    "undelivered": "我有了回答，但平台拒绝发送。管理员可以看到它。",
    "encrypted": "我无法读取加密消息，请使用未加密的房间。",
    "unreadable_file": "我无法读取 {name}：{why}。",
    "file_too_large": "文件太大",
    "file_refused": "平台拒绝提供该文件",
    "file_unsupported": "我只能读取图片、文本和 PDF",
    "file_damaged": "其中没有我能读取的文字",
    "help": (
        "给我发消息，我会回答。\n\n"
        "- {p}status：我正在做什么\n- {p}stop：停止\n- {p}retry：重试失败的消息\n"
        "- {p}new：开始新对话\n- {p}usage：今天的用量\n"
        "- {p}approve、{p}deny：批准或拒绝一个操作\n- {p}done、{p}redo、{p}drop：处理可能已执行的操作"
    ),
    "new": "已开始新对话：我不会再参考之前的消息。",
    "usage": "今天（UTC）：输入 {input} token，输出 {output} token，约 ${cost}。",
    "status_idle": "目前没有进行中的任务。",
    "status_running": "正在处理{wait}前的一条消息。",
    "status_waiting": "{cause}{wait}后重试。",
    "status_asking": "正在等待我的问题得到回答。",
    "status_held": "请求 {id} 已暂停，等待有人决定。",
    "status_queued": "排队中的消息：{count} 条。",
    "accepted": "好的。",
    "no_target": "现在没有可以 {p}{command} 的请求。",
    "already_decided": "这件事已经决定过了。",
    "not_yours": "只有提问者或管理员可以这样做。",
    "which": "哪一个？请发送其中一条：",
    "button_approve": "批准",
    "button_deny": "拒绝",
    "button_done": "已执行",
    "button_redo": "重新执行",
    "button_retry": "重试",
    "button_drop": "放弃",
    "second": " 1 秒",
    "seconds": " {count} 秒",
    "minute": " 1 分钟",
    "minutes": " {count} 分钟",
    "cause_other": "出了点问题。",
    "cause_model_unavailable": "模型暂时不可用。",
    "cause_model_rate_limited": "模型超出了速率限制。",
    "cause_model_timeout": "模型没有及时响应。",
    "cause_model_not_found": "配置的模型不存在。",
    "cause_model_refused": "模型拒绝了这个请求。",
    "cause_tool_server_unavailable": "我的工具暂时不可用。",
    "cause_tool_server_lost": "与工具的连接中断了。",
    "cause_tool_timeout": "工具没有及时响应。",
    "cause_model_auth": "模型拒绝了我的凭据。",
    "cause_context_too_long": "内容对模型来说太长了。",
    "cause_empty_answer": "得到的回答是空的。",
    "cause_filtered": "回答被模型的过滤器拦截了。",
    "cause_download_failed": "我没能下载附件。",
    "cause_agent_start": "智能体无法启动。",
    "cause_agent_unreachable": "无法连接到智能体。",
    "cause_agent_error": "智能体中途出错了。",
    "cause_agent_unauthorized": "智能体的凭据被拒绝了。",
    "cause_agent_refused": "智能体拒绝了这个请求。",
    "cause_invalid_plan": "我没能制定出有效的计划。",
    "cause_lessons_unavailable": "我的记忆库需要管理员修复。",
    "cause_worker_died": "处理过程被中断了。",
    "cause_step_timeout": "有一步耗时太长。",
    "cause_turn_timeout": "处理耗时太长。",
    "cause_spend_cap": "已达到每日用量上限，将在 UTC 零点重置。",
}

WORDING = {"en": ENGLISH, "zh": CHINESE}


def placeholders(line: str) -> set[str]:
    """What stands between each pair of braces, whole."""
    return {
        name + (f"!{conversion}" if conversion else "") + (f":{spec}" if spec else "")
        for _, name, spec, conversion in Formatter().parse(line)
        if name is not None
    }


def checked_overrides(overrides: dict[str, str]) -> dict[str, str]:
    for key, line in overrides.items():
        if key not in ENGLISH:
            raise ValueError(f"there is no notice {key!r}; the names are {', '.join(ENGLISH)}")
        if not line.strip():
            raise ValueError(f"{key} must not be empty")
        known = placeholders(ENGLISH[key]) | {"p"}
        if unknown := placeholders(line) - known:
            raise ValueError(f"{key} has no {{{unknown.pop()}}}; it can use {', '.join(sorted(known))}")
    return overrides
