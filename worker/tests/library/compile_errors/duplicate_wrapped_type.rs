#[derive(serde::Serialize, serde::Deserialize, ensue::Event)]
#[event(type = "account.moved")]
struct Moved {
    cents: i64,
}

#[derive(serde::Serialize, serde::Deserialize, ensue::Event)]
enum AccountEvent {
    Deposited(Moved),
    Withdrawn(Moved),
}
