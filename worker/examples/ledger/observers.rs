//! What follows an account's events: a guard, the timers of holds, and a read model.

use ensue::{Builder, Context, Database, Failure, Handler, Mode, Reducer};

use super::account::{Account, AccountEvent};

pub(crate) fn add_to<DB: Database>(builder: Builder<DB>) -> Builder<DB> {
    builder
        .handler(Handler::new("account-rules").on(enforce_rules).guard())
        .handler(Handler::new("hold-timers").on(time_holds).mode(Mode::Sync))
        // The reducer's models are also the snapshots that decisions and the guard start from.
        .reducer(Reducer::<Account>::aggregate("accounts"))
}

/// Refuses an event that breaks a rule. A decision has checked its own events, but a plain publish or a timer has not.
async fn enforce_rules<DB: Database>(event: AccountEvent, mut cx: Context<'_, DB>) -> Result<(), Failure> {
    let account: Account = cx.load_before().await?;
    Ok(account.check(&event)?)
}

/// Keeps one timer for each open hold. If a capture races with the timer, the guard refuses whichever comes second.
async fn time_holds<DB: Database>(event: AccountEvent, mut cx: Context<'_, DB>) -> Result<(), Failure> {
    match event {
        AccountEvent::HoldPlaced { account, hold, expires_at, .. } => {
            let name = timer_name(account, &hold);
            cx.publish(AccountEvent::HoldExpired { account, hold }).at(expires_at).timer(name).await?;
        }
        AccountEvent::HoldCaptured { account, hold } | AccountEvent::HoldReleased { account, hold } => {
            cx.cancel(timer_name(account, &hold)).await?;
        }
        _ => {}
    }
    Ok(())
}

fn timer_name(account: i64, hold: &str) -> String {
    format!("hold/{account}/{hold}")
}
