//! An answer as the server-sent events of each API. Every answer has 20 tokens of output.

use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};

use super::{Answer, Api, Request};

/// How the signature or the encrypted content of each piece of reasoning begins.
pub const SEAL: &str = "U2VhbGVk";

pub fn of(request: &Request, answer: &Answer) -> String {
    static ANSWERS: AtomicU64 = AtomicU64::new(0);
    let id = format!("{:024}", ANSWERS.fetch_add(1, Ordering::Relaxed));
    let (events, end) = match request.api {
        Api::Messages => (messages(request, answer, &id), ""),
        Api::Responses => (responses(request, answer, &id), ""),
        Api::Chat => (chat(answer, request.model(), &id), "data: [DONE]\n\n"),
    };
    let frames = events.iter().map(|event| match event["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {event}\n\n"),
        None => format!("data: {event}\n\n"),
    });
    frames.collect::<String>() + end
}

/// Two pieces, so that whoever reads the stream has to join them.
fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

fn paragraphs(answer: &Answer) -> impl Iterator<Item = &str> {
    answer.reasoning.iter().flat_map(|reasoning| reasoning.split("\n\n"))
}

fn messages(request: &Request, answer: &Answer, id: &str) -> Vec<Value> {
    let mut blocks = Vec::new();
    for (number, thought) in paragraphs(answer).enumerate() {
        // The newer models sign an empty block unless they are asked for a summary.
        let is_shown = request.body["thinking"]["display"] == "summarized";
        let pieces = halves(thought).into_iter().filter(|_| is_shown);
        let mut deltas: Vec<_> =
            pieces.map(|text| json!({"type": "thinking_delta", "thinking": text})).collect();
        let signature = format!("{SEAL}{id}{number:04}");
        deltas.push(json!({"type": "signature_delta", "signature": signature}));
        blocks.push((json!({"type": "thinking", "thinking": "", "signature": ""}), deltas));
    }
    for (number, (name, arguments)) in answer.calls.iter().enumerate() {
        let id = format!("toolu_{id}{number}");
        blocks.push((
            json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
            vec![json!({"type": "input_json_delta", "partial_json": arguments.to_string()})],
        ));
    }
    if answer.calls.is_empty() {
        let deltas = halves(&answer.text).map(|text| json!({"type": "text_delta", "text": text}));
        blocks.push((json!({"type": "text", "text": ""}), deltas.into()));
    }

    let usage = json!({"input_tokens": answer.input_tokens, "output_tokens": 20});
    let mut events = vec![json!({"type": "message_start", "message": {
        "id": format!("msg_{id}"), "type": "message", "role": "assistant", "model": request.model(),
        "content": [], "usage": usage,
    }})];
    for (index, (block, deltas)) in blocks.into_iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        for delta in deltas {
            events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        }
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let stop_reason = if answer.calls.is_empty() { "end_turn" } else { "tool_use" };
    events.extend([
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}),
        json!({"type": "message_stop"}),
    ]);
    events
}

fn responses(request: &Request, answer: &Answer, id: &str) -> Vec<Value> {
    // Each item as it is added, the events that fill it, and the item as it is done.
    let mut items = Vec::new();
    if answer.reasoning.is_some() {
        items.push(reasoning_item(request, answer, id));
    }
    for (number, query) in answer.searches.iter().enumerate() {
        let id = format!("ws_{id}{number}");
        let added = json!({"type": "web_search_call", "id": id, "status": "in_progress"});
        let mut done = added.clone();
        (done["status"], done["action"]) =
            ("completed".into(), json!({"type": "search", "query": query}));
        items.push((added, Vec::new(), done));
    }
    for (number, (name, arguments)) in answer.calls.iter().enumerate() {
        let mut item = json!({
            "type": "function_call", "id": format!("fc_{id}{number}"),
            "call_id": format!("{id}{number}"), "name": name, "arguments": "",
        });
        if let Some((namespace, name)) = name.split_once('.') {
            (item["namespace"], item["name"]) = (namespace.into(), name.into());
        }
        let added = item.clone();
        item["arguments"] = arguments.to_string().into();
        items.push((added, Vec::new(), item));
    }
    if answer.calls.is_empty() {
        let id = format!("msg_{id}");
        let item =
            |content| json!({"type": "message", "id": id, "role": "assistant", "content": content});
        let delta = |text| json!({"type": "response.output_text.delta", "delta": text});
        let done = item(json!([{"type": "output_text", "text": answer.text}]));
        items.push((item(json!([])), halves(&answer.text).map(delta).into(), done));
    }

    let mut events = vec![json!({"type": "response.created", "response": {"id": id}})];
    for (index, (added, pieces, done)) in items.into_iter().enumerate() {
        let of_item = |kind, item| json!({"type": kind, "output_index": index, "item": item});
        events.push(of_item("response.output_item.added", &added));
        for mut piece in pieces {
            (piece["item_id"], piece["output_index"]) = (added["id"].clone(), index.into());
            events.push(piece);
        }
        events.push(of_item("response.output_item.done", &done));
    }
    let input = answer.input_tokens;
    let usage = json!({"input_tokens": input, "output_tokens": 20, "total_tokens": input + 20});
    events.push(json!({"type": "response.completed", "response": {"id": id, "usage": usage}}));
    events
}

/// It has a summary only if the request asks for one.
fn reasoning_item(request: &Request, answer: &Answer, id: &str) -> (Value, Vec<Value>, Value) {
    let is_shown = request.body["reasoning"]["summary"].is_string();
    let part = |text| json!({"type": "summary_text", "text": text});
    let (mut pieces, mut summary) = (Vec::new(), Vec::new());
    for (index, thought) in paragraphs(answer).filter(|_| is_shown).enumerate() {
        let mut add = |kind: &str, field: &str, value: Value| {
            let kind = format!("response.reasoning_summary_{kind}");
            pieces.push(json!({"type": kind, "summary_index": index, field: value}));
        };
        add("part.added", "part", part(""));
        for text in halves(thought) {
            add("text.delta", "delta", text.into());
        }
        add("text.done", "text", thought.into());
        add("part.done", "part", part(thought));
        summary.push(part(thought));
    }
    let added = json!({"type": "reasoning", "id": format!("rs_{id}"), "summary": []});
    let mut done = added.clone();
    (done["summary"], done["encrypted_content"]) = (summary.into(), format!("{SEAL}{id}").into());
    (added, pieces, done)
}

fn chat(answer: &Answer, model: &str, id: &str) -> Vec<Value> {
    let chunk = |choices: Value| json!({"id": id, "object": "chat.completion.chunk", "created": 1, "model": model, "choices": choices});
    let thoughts = answer.reasoning.iter().flat_map(|reasoning| halves(reasoning));
    let mut deltas: Vec<_> =
        thoughts.map(|text| json!({"role": "assistant", "reasoning_content": text})).collect();
    for (index, (name, arguments)) in answer.calls.iter().enumerate() {
        let function = json!({"name": name, "arguments": arguments.to_string()});
        let id = format!("{id}{index}");
        let call = json!({"index": index, "id": id, "type": "function", "function": function});
        deltas.push(json!({"role": "assistant", "tool_calls": [call]}));
    }
    if answer.calls.is_empty() {
        deltas
            .extend(halves(&answer.text).map(|text| json!({"role": "assistant", "content": text})));
    }
    let finish_reason = if answer.calls.is_empty() { "stop" } else { "tool_calls" };
    let mut events: Vec<_> =
        deltas.into_iter().map(|delta| chunk(json!([{"index": 0, "delta": delta}]))).collect();
    events.push(chunk(json!([{"index": 0, "delta": {}, "finish_reason": finish_reason}])));
    let (mut last, input) = (chunk(json!([])), answer.input_tokens);
    last["usage"] =
        json!({"prompt_tokens": input, "completion_tokens": 20, "total_tokens": input + 20});
    events.push(last);
    events
}
