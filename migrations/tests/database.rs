use tempfile::TempDir;
use vme_migrations::{Database, Read, Row};

async fn open(folder: &TempDir) -> Database {
    Database::open(&folder.path().join("a file? 100% #ü.sqlite")).await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dropped_transaction_undoes_only_its_own_changes() {
    let folder = TempDir::new().unwrap();
    let database = open(&folder).await;
    let mut writers = tokio::task::JoinSet::new();
    for writer in 1..=600 {
        let database = database.clone();
        writers.spawn(async move {
            let mut transaction = database.write().await.unwrap();
            transaction.count("sum", writer).await.unwrap();
            if writer % 3 == 0 {
                transaction.commit().await.unwrap();
            }
        });
    }
    writers.join_all().await;
    assert_eq!(open(&folder).await.counter("sum").await.unwrap(), 60_300);
    assert!(folder.path().join("a file? 100% #ü.sqlite").exists());
}

#[tokio::test]
async fn a_writer_that_stops_waiting_blocks_nobody() {
    let folder = TempDir::new().unwrap();
    let database = open(&folder).await;
    let mut first = database.write().await.unwrap();
    first.count("n", 1).await.unwrap();
    tokio::select! {
        biased;
        _ = database.write() => panic!("two writers at once"),
        () = async {} => {}
    }
    assert_eq!(database.counter("n").await.unwrap(), 0, "readers see only what is committed");
    first.commit().await.unwrap();
    assert_eq!(database.write().await.unwrap().count("n", 1).await.unwrap(), 2);
}

#[tokio::test]
async fn a_full_disk_fails_the_write_and_the_next_one_works() {
    let folder = TempDir::new().unwrap();
    let database = open(&folder).await;
    let mut transaction = database.write().await.unwrap();
    transaction.rows("PRAGMA max_page_count = 100", vec![]).await.unwrap();
    let error = transaction.put_document("big", "", &"x".repeat(1_000_000)).await.unwrap_err();
    assert!(error.to_string().contains("full"), "{error}");
    drop(transaction);

    let mut transaction = database.write().await.unwrap();
    transaction.put_document("small", "", &7).await.unwrap();
    transaction.commit().await.unwrap();
    assert_eq!(database.document("small", "").await.unwrap(), Some(7));
    assert_eq!(database.document::<String>("big", "").await.unwrap(), None);
}

#[tokio::test]
async fn any_number_of_rows_is_covered_once() {
    let folder = TempDir::new().unwrap();
    let database = open(&folder).await;
    for count in 0..75_i64 {
        let mut transaction = database.write().await.unwrap();
        let rows = (0..count).map(|slot| [slot.into(), 0.5.into()]).collect();
        let returned = transaction.for_rows("INSERT INTO prices {rows} RETURNING slot", rows).await.unwrap();
        let slots: Vec<i64> = returned.iter().map(|row| row.get(0)).collect();
        assert_eq!(slots, Vec::from_iter(0..count));
    }
}
